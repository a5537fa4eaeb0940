option(FERRULE_BUILD_WEBGPU "Build the WebGPU provider, if wgpu-native is installed" ON)
if(NOT FERRULE_BUILD_WEBGPU)
  return()
endif()
set(wgpu_folders ${WGPU_ROOT} ${user_cache}/ferrule/wgpu-native-27.0.4.0)
find_path(WGPU_INCLUDE_DIR wgpu.h HINTS ${wgpu_folders} PATH_SUFFIXES include include/webgpu)
find_library(WGPU_LIBRARY wgpu_native HINTS ${wgpu_folders} PATH_SUFFIXES lib)
if(NOT (WGPU_INCLUDE_DIR AND WGPU_LIBRARY))
  message(STATUS "wgpu-native is not installed, so the WebGPU provider is left out")
  return()
endif()

# The library has no soname, and would otherwise be recorded by its whole path.
add_library(wgpu_native SHARED IMPORTED)
set_target_properties(wgpu_native PROPERTIES IMPORTED_LOCATION ${WGPU_LIBRARY} IMPORTED_NO_SONAME ON
                      INTERFACE_INCLUDE_DIRECTORIES ${WGPU_INCLUDE_DIR})

# All that lies behind the seam, which its tests link too.
file(GLOB driver_sources CONFIGURE_DEPENDS wgpu/*.cpp)
add_library(ferrule_webgpu_driver OBJECT ${driver_sources})
target_link_libraries(ferrule_webgpu_driver PUBLIC ferrule_internals wgpu_native Threads::Threads)
set_target_properties(ferrule_webgpu_driver PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
ferrule_add_provider(webgpu SOURCES ${sources})
target_link_libraries(ferrule_webgpu PRIVATE ferrule_webgpu_driver)
if(SKBUILD)
  install(FILES ${WGPU_LIBRARY} DESTINATION ferrule/lib COMPONENT python)
endif()
