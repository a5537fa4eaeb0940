# Each dependency is taken from the system if it is there, and is otherwise fetched and built.
include(FetchContent)

# `package` is Debian's. One that cannot be fetched either joins the error at the end.
function(ferrule_fetch name package repository tag)
  execute_process(COMMAND git ls-remote https://github.com/${repository}.git ${tag} RESULT_VARIABLE failure TIMEOUT 20
                  OUTPUT_QUIET ERROR_QUIET)
  if(failure)
    set(missing_packages ${missing_packages} ${package} PARENT_SCOPE)
    return()
  endif()
  message(STATUS "${name} is not installed, so it is fetched; on Debian it is the package ${package}")
  FetchContent_Declare(${name} GIT_REPOSITORY https://github.com/${repository}.git GIT_TAG ${tag}
                       GIT_SHALLOW TRUE SYSTEM ${ARGN})
  FetchContent_MakeAvailable(${name})
  set(${name}_SOURCE_DIR ${${name}_SOURCE_DIR} PARENT_SCOPE)
endfunction()

find_package(Threads REQUIRED)

find_package(hwy 1.0.3 CONFIG QUIET)
if(NOT hwy_FOUND)
  foreach(part CONTRIB EXAMPLES INSTALL TESTS)
    set(HWY_ENABLE_${part} OFF CACHE BOOL "")
  endforeach()
  ferrule_fetch(hwy libhwy-dev google/highway 1.2.0)
  if(TARGET hwy)
    add_library(hwy::hwy ALIAS hwy)
  endif()
endif()

find_package(fmt 9 CONFIG QUIET)
if(NOT fmt_FOUND)
  set(FMT_INSTALL OFF CACHE BOOL "")
  ferrule_fetch(fmt libfmt-dev fmtlib/fmt 9.1.0)
endif()

find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp)
if(NOT PROTOZERO_INCLUDE_DIR)
  # Only its headers are wanted; a folder with no CMakeLists.txt keeps its tests out of the build.
  ferrule_fetch(protozero libprotozero-dev mapbox/protozero v1.7.1 SOURCE_SUBDIR include)
  set(PROTOZERO_INCLUDE_DIR ${protozero_SOURCE_DIR}/include)
endif()

find_package(nlohmann_json 3.11 CONFIG QUIET)
if(NOT nlohmann_json_FOUND)
  ferrule_fetch(nlohmann_json nlohmann-json3-dev nlohmann/json v3.11.3)
endif()

find_package(CLI11 2.1 CONFIG QUIET)
if(NOT CLI11_FOUND)
  ferrule_fetch(CLI11 libcli11-dev CLIUtils/CLI11 v2.4.2)
endif()

find_library(RE2_LIBRARY re2)
if(NOT RE2_LIBRARY)
  # The last release that does not need Abseil.
  set(RE2_BUILD_TESTING OFF CACHE BOOL "")
  ferrule_fetch(re2 libre2-dev google/re2 2023-03-01)
  set(RE2_LIBRARY re2)
endif()

find_library(UTF8PROC_LIBRARY utf8proc)
if(NOT UTF8PROC_LIBRARY)
  set(UTF8PROC_INSTALL OFF CACHE BOOL "")
  ferrule_fetch(utf8proc libutf8proc-dev JuliaStrings/utf8proc v2.9.0)
  set(UTF8PROC_LIBRARY utf8proc)
endif()

find_path(KISSFFT_INCLUDE_DIR kissfft.hh PATH_SUFFIXES kissfft)
if(NOT KISSFFT_INCLUDE_DIR)
  ferrule_fetch(kissfft libkissfft-dev mborgerding/kissfft 131.1.0 SOURCE_SUBDIR headers-only)
  set(KISSFFT_INCLUDE_DIR ${kissfft_SOURCE_DIR})
endif()

# Too large to fetch. Debian ships OpenCV's CMake package only with all its other parts, so the files are sought.
if(FERRULE_BUILD_IMAGE_CODECS)
  find_path(OPENCV_INCLUDE_DIR opencv2/imgcodecs.hpp PATH_SUFFIXES opencv4)
  find_library(OPENCV_CORE_LIBRARY opencv_core)
  find_library(OPENCV_IMGCODECS_LIBRARY opencv_imgcodecs)
  if(NOT (OPENCV_INCLUDE_DIR AND OPENCV_CORE_LIBRARY AND OPENCV_IMGCODECS_LIBRARY))
    message(STATUS "OpenCV's imgcodecs is not installed, so ImageDecoder is left out")
    set(FERRULE_BUILD_IMAGE_CODECS OFF)
  endif()
endif()

# The bridge needs only ONNX Runtime's headers, since it loads the library when it is first used.
set(user_cache "$ENV{XDG_CACHE_HOME}")
if(NOT user_cache)
  set(user_cache "$ENV{HOME}/.cache")
endif()
function(ferrule_has_ort_api_24 result folder)
  file(STRINGS ${folder}/onnxruntime_c_api.h definition REGEX "^#define ORT_API_VERSION [0-9]+")
  string(REGEX MATCH "[0-9]+" version "${definition}")
  if(NOT version GREATER_EQUAL 24)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()
find_path(ORT_INCLUDE_DIR onnxruntime_c_api.h HINTS ${user_cache}/ferrule/ort-headers-1.24.2
          PATH_SUFFIXES core/session onnxruntime onnxruntime/core/session VALIDATOR ferrule_has_ort_api_24)
if(NOT ORT_INCLUDE_DIR)
  message(STATUS "The headers of ONNX Runtime 1.24 or later are not installed, so the bridge is left out")
endif()

if(FERRULE_BUILD_TESTS)
  find_package(GTest CONFIG QUIET)
  if(NOT GTest_FOUND)
    set(INSTALL_GTEST OFF CACHE BOOL "")
    ferrule_fetch(GTest libgmock-dev google/googletest v1.14.0)
  endif()
endif()

if(missing_packages)
  list(JOIN missing_packages " " missing_packages)
  message(FATAL_ERROR "Some libraries are neither installed nor can be fetched with git. On Debian:\n"
                      " sudo apt-get install ${missing_packages}")
endif()
