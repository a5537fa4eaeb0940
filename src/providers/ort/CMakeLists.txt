if(NOT ORT_INCLUDE_DIR)
  return()
endif()

# ONNX Runtime's C++ API without its library: whoever uses this supplies the table of functions.
add_library(ferrule_ort_headers INTERFACE)
target_include_directories(ferrule_ort_headers SYSTEM INTERFACE ${ORT_INCLUDE_DIR})
target_compile_definitions(ferrule_ort_headers INTERFACE ORT_API_MANUAL_INIT)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
ferrule_add_provider(ort SOURCES ${sources})
target_link_libraries(ferrule_ort PRIVATE ferrule_ort_headers ${CMAKE_DL_LIBS})

# A build folder lies in no site-packages, so it is told those of the Python that it was configured with.
if(Python_EXECUTABLE AND NOT SKBUILD)
  execute_process(COMMAND ${Python_EXECUTABLE} -c "import os, sysconfig; print(os.path.realpath(sysconfig.get_path('platlib')))"
                  OUTPUT_VARIABLE site_packages OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set_source_files_properties(wheels.cpp PROPERTIES COMPILE_DEFINITIONS FERRULE_SITE_PACKAGES="${site_packages}")
endif()
