# Providers other than the CPU are modules beside libferrule.so. They use its inside, so it loads only those
# that were compiled against the same headers.
file(GLOB shared_headers ${PROJECT_SOURCE_DIR}/include/ferrule/*.hpp ${PROJECT_SOURCE_DIR}/include/ferrule/*/*.hpp
     ${PROJECT_SOURCE_DIR}/src/base/*.hpp ${PROJECT_SOURCE_DIR}/src/ir/*.hpp ${PROJECT_SOURCE_DIR}/src/ops/*.hpp
     ${PROJECT_SOURCE_DIR}/src/onnx/*.hpp ${PROJECT_SOURCE_DIR}/src/passes/*.hpp
     ${PROJECT_SOURCE_DIR}/src/runtime/*.hpp ${PROJECT_SOURCE_DIR}/src/runtime/gpu/*.hpp)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${shared_headers})
set(build_hash "")
foreach(header IN LISTS shared_headers)
  file(SHA1 ${header} header_hash)
  string(SHA1 build_hash "${build_hash}${header_hash}")
endforeach()
string(SUBSTRING ${build_hash} 0 12 build_hash)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/build_name.cpp CONTENT [[
extern "C" __attribute__((visibility("default"))) const char* ferrule_build() { return "@PROJECT_VERSION@+@build_hash@"; }
]] @ONLY)
add_library(ferrule_build_name OBJECT ${PROJECT_BINARY_DIR}/build_name.cpp)

# Builds every module that this machine has the means for.
add_custom_target(ferrule_modules ALL)

# What code needs that uses the inside of libferrule.so.
add_library(ferrule_internals INTERFACE)
target_include_directories(ferrule_internals INTERFACE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(ferrule_internals INTERFACE ferrule fmt::fmt)

function(ferrule_limit_exports module)
  target_link_options(${module} PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/module_exports.map)
endfunction()

# Makes the target ferrule_NAME. LIBRARY_FOLDERS are where a wheel finds the provider's libraries, relative to
# site-packages.
function(ferrule_add_provider name)
  cmake_parse_arguments(PARSE_ARGV 1 module "" "" "SOURCES;LIBRARY_FOLDERS")
  add_library(ferrule_${name} MODULE ${module_SOURCES})
  target_link_libraries(ferrule_${name} PRIVATE ferrule_internals ferrule_build_name)
  ferrule_limit_exports(ferrule_${name})
  list(TRANSFORM module_LIBRARY_FOLDERS PREPEND $ORIGIN/../../)
  set_target_properties(ferrule_${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
                        CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
                        INSTALL_RPATH "$ORIGIN;${module_LIBRARY_FOLDERS}")
  add_dependencies(ferrule_modules ferrule_${name})
  set_property(GLOBAL APPEND PROPERTY ferrule_provider_targets ferrule_${name})
  if(SKBUILD)
    install(TARGETS ferrule_${name} LIBRARY DESTINATION ferrule/lib COMPONENT python)
  endif()
endfunction()
