file(GLOB_RECURSE kernel_sources CONFIGURE_DEPENDS providers/cpu/*.cpp)
file(GLOB core_sources CONFIGURE_DEPENDS
     base/*.cpp ir/*.cpp ops/*.cpp ops/contrib/*.cpp onnx/*.cpp passes/*.cpp runtime/*.cpp runtime/gpu/*.cpp
     session/*.cpp)

include(${PROJECT_SOURCE_DIR}/cmake/modules.cmake)

add_library(ferrule SHARED ${core_sources} ${kernel_sources})
add_library(ferrule::ferrule ALIAS ferrule)
target_compile_features(ferrule PUBLIC cxx_std_20)
target_include_directories(ferrule PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> PRIVATE .)
target_include_directories(ferrule SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR} ${KISSFFT_INCLUDE_DIR})
target_link_libraries(ferrule PRIVATE ferrule_build_name hwy::hwy fmt::fmt nlohmann_json::nlohmann_json Threads::Threads
                                      ${RE2_LIBRARY} ${UTF8PROC_LIBRARY} ${CMAKE_DL_LIBS})
# Fusing a product into a sum changes its rounding, so only code that asks for it gets it. Nothing reads
# the floating-point exception flags, and GCC vectorizes a choice between two results only if it is told so.
target_compile_options(ferrule PRIVATE -ffp-contract=off -fno-math-errno -fno-trapping-math
                                       -fno-semantic-interposition -fvisibility-inlines-hidden)
# The pool's threads outlive every session, so `dlclose` must leave the library where it is.
target_link_options(ferrule PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map
                                    LINKER:-Bsymbolic-functions LINKER:-z,nodelete LINKER:--build-id)
set_target_properties(ferrule PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set_source_files_properties(${kernel_sources} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
set_source_files_properties(base/version.cpp PROPERTIES COMPILE_DEFINITIONS FERRULE_VERSION="${PROJECT_VERSION}")

add_subdirectory(cli)
add_subdirectory(ort_abi)
# Each of these adds its module if it finds what that needs.
file(GLOB module_lists CONFIGURE_DEPENDS providers/*/CMakeLists.txt)
foreach(module_list IN LISTS module_lists)
  cmake_path(GET module_list PARENT_PATH module_folder)
  add_subdirectory(${module_folder})
endforeach()
if(FERRULE_BUILD_IMAGE_CODECS)
  add_subdirectory(image_codecs)
endif()
if(PROJECT_IS_TOP_LEVEL AND NOT SKBUILD)
  include(${PROJECT_SOURCE_DIR}/cmake/install.cmake)
endif()
