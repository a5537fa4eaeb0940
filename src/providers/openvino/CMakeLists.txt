option(FERRULE_BUILD_OPENVINO "Build the OpenVINO provider, if OpenVINO is installed" ON)
if(NOT FERRULE_BUILD_OPENVINO)
  return()
endif()
# The wheel has OpenVINO's headers and its CMake package. It is only located, since importing it can start telemetry.
if(Python_EXECUTABLE)
  execute_process(COMMAND ${Python_EXECUTABLE} -c
                          "import importlib.util as u, os; print(os.path.realpath(u.find_spec('openvino').submodule_search_locations[0]))"
                  OUTPUT_VARIABLE wheel OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
find_package(OpenVINO CONFIG QUIET COMPONENTS Runtime ONNX HINTS ${wheel}/cmake)
if(NOT OpenVINO_FOUND OR OpenVINO_VERSION VERSION_LESS 2026)
  message(STATUS "OpenVINO 2026 or later is not installed, so its provider is left out; `pip install openvino` adds it")
  return()
endif()
if(OpenVINO_GLIBCXX_USE_CXX11_ABI STREQUAL "0")
  message(STATUS "This OpenVINO was built for the old ABI of libstdc++, so its provider is left out")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
ferrule_add_provider(openvino SOURCES ${sources} LIBRARY_FOLDERS openvino/libs)
target_link_libraries(ferrule_openvino PRIVATE openvino::runtime)
# An installation outside Python's packages still finds the libraries where they were at the build.
if(wheel AND NOT SKBUILD)
  set_property(TARGET ferrule_openvino APPEND PROPERTY INSTALL_RPATH ${wheel}/libs)
endif()
