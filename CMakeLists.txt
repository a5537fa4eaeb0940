cmake_minimum_required(VERSION 3.25)
project(ferrule VERSION 0.1.0 LANGUAGES CXX)

option(FERRULE_BUILD_PYTHON "Build the Python package" OFF)
option(FERRULE_BUILD_TESTS "Build the tests, examples and benchmarks" OFF)
option(FERRULE_BUILD_IMAGE_CODECS "Build the module for ImageDecoder, if OpenCV is installed" ON)
option(FERRULE_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE AND PROJECT_IS_TOP_LEVEL)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# -O3 doubles the build time and gains nothing outside the kernels, which ask for it.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

include(cmake/dependencies.cmake)

add_compile_options(-Wall -Wextra -Wshadow -Wno-psabi $<$<BOOL:${FERRULE_WERROR}>:-Werror>)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # GCC 12 reports these falsely inside std::string and std::vector.
  add_compile_options(-Wno-restrict -Wno-stringop-overflow -Wno-stringop-overread -Wno-array-bounds)
endif()

add_subdirectory(src)
if(FERRULE_BUILD_PYTHON)
  add_subdirectory(python)
endif()
if(FERRULE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(examples)
  add_subdirectory(bench)
endif()
