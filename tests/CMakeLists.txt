file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *.cpp)
list(FILTER test_sources EXCLUDE REGEX "/tests/(doubles|fuzz|ort_abi)/")

add_executable(ferrule_tests ${test_sources})
target_include_directories(ferrule_tests PRIVATE . ${PROJECT_SOURCE_DIR}/src)
target_include_directories(ferrule_tests SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
target_link_libraries(ferrule_tests PRIVATE ferrule fmt::fmt GTest::gmock_main)
# The tests are many and mostly templates; optimizing them takes longer than running them.
target_compile_options(ferrule_tests PRIVATE -O0)

add_test(NAME ferrule_tests COMMAND ferrule_tests --gtest_brief=1)

# Those that `make check-threads` runs.
add_executable(thread_tests EXCLUDE_FROM_ALL base/thread_pool_test.cpp runtime/dispatcher_test.cpp
               session/parallel_test.cpp session/threads_test.cpp session/fake_accelerator.cpp)
target_include_directories(thread_tests PRIVATE .)
target_include_directories(thread_tests SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
target_link_libraries(thread_tests PRIVATE ferrule_internals GTest::gmock_main)

add_subdirectory(fuzz)
add_subdirectory(ort_abi)

# Stand-ins for outside libraries, each with targets of its own.
file(GLOB double_lists CONFIGURE_DEPENDS doubles/*/CMakeLists.txt)
foreach(double_list IN LISTS double_lists)
  cmake_path(GET double_list PARENT_PATH double_folder)
  add_subdirectory(${double_folder})
endforeach()
