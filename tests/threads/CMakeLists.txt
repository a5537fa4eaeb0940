# The thread pool, the executor and their tests alone, under ThreadSanitizer. The tests bring their own kernels,
# so every access to a value is instrumented, and no provider has to be built.
cmake_minimum_required(VERSION 3.25)
project(ferrule_thread_tests LANGUAGES CXX)

find_package(fmt REQUIRED)
find_package(GTest REQUIRED)

set(root ${CMAKE_CURRENT_SOURCE_DIR}/../..)
set(base buffer cores data_type device error model_info shape tensor text thread_pool value)
set(ir attributes dim graph shape_context type_info)
set(ops infer)
set(runtime boundary device direct_writes dispatcher executor frame kernel memory memory_plan provider_fault replay
            reshaper schedule shape_nodes step_costs step_graph workspace)

add_executable(thread_tests ${root}/tests/base/thread_pool_test.cpp ${root}/tests/runtime/dispatcher_test.cpp)
foreach(folder base ir ops runtime)
  foreach(name IN LISTS ${folder})
    target_sources(thread_tests PRIVATE ${root}/src/${folder}/${name}.cpp)
  endforeach()
endforeach()
target_include_directories(thread_tests PRIVATE ${root}/include ${root}/src ${root}/tests)
target_link_libraries(thread_tests PRIVATE fmt::fmt GTest::gmock_main)
# What these tests never reach is dropped, and with it what it would need of other files.
target_compile_options(thread_tests PRIVATE -std=c++20 -g1 -fsanitize=thread -ffunction-sections -fdata-sections -Wno-psabi)
target_link_options(thread_tests PRIVATE -fsanitize=thread LINKER:--gc-sections)

enable_testing()
add_test(NAME thread_tests COMMAND thread_tests --gtest_brief=1 --gtest_repeat=3)
set_tests_properties(thread_tests PROPERTIES TIMEOUT 600)
