# The micro-kernels and their tests alone, for a cross compiler. Everything is built from headers and sources,
# so that no library for the other architecture has to be installed.
cmake_minimum_required(VERSION 3.25)
project(ferrule_kernel_tests LANGUAGES CXX)

set(root ${CMAKE_CURRENT_SOURCE_DIR}/../..)
set(gtest /usr/src/googletest/googletest)
file(GLOB sources CONFIGURE_DEPENDS ${root}/src/providers/cpu/simd/*.cpp ${root}/tests/providers/cpu/simd/*.cpp)
add_executable(kernel_tests ${sources} ${root}/src/providers/cpu/gemm.cpp ${root}/src/providers/cpu/nbits_matrix.cpp
                            ${root}/src/base/error.cpp ${root}/src/base/text.cpp
                            ${gtest}/src/gtest-all.cc ${gtest}/src/gtest_main.cc)
target_include_directories(kernel_tests PRIVATE ${root}/include ${root}/src ${root}/tests ${gtest})
target_compile_definitions(kernel_tests PRIVATE FMT_HEADER_ONLY NDEBUG)
target_compile_options(kernel_tests PRIVATE -std=c++20 -O2 -ffp-contract=off -fno-math-errno -fno-trapping-math -Wno-psabi)
target_link_options(kernel_tests PRIVATE -static)
