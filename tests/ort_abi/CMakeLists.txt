# These are linked against the real library, and tests/python/test_ort_abi.py runs them on it and on Ferrule's.
if(NOT ORT_INCLUDE_DIR OR NOT Python_EXECUTABLE)
  return()
endif()
execute_process(COMMAND ${Python_EXECUTABLE} -c "import sysconfig; print(sysconfig.get_path('platlib'))"
                OUTPUT_VARIABLE site_packages OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
file(GLOB real_library CONFIGURE_DEPENDS ${site_packages}/onnxruntime/capi/libonnxruntime.so.*)
if(NOT real_library)
  return()
endif()
add_library(real_onnxruntime SHARED IMPORTED GLOBAL)
set_target_properties(real_onnxruntime PROPERTIES IMPORTED_LOCATION ${real_library}
                      INTERFACE_INCLUDE_DIRECTORIES ${ORT_INCLUDE_DIR})

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(ort_abi_tests ${sources})
target_include_directories(ort_abi_tests SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/src/ort_abi)
target_link_libraries(ort_abi_tests PRIVATE real_onnxruntime GTest::gmock_main ${CMAKE_DL_LIBS})
target_compile_options(ort_abi_tests PRIVATE -O0)
set_target_properties(ort_abi_tests PROPERTIES SKIP_BUILD_RPATH ON)
