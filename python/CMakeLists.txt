find_package(Python 3.10 COMPONENTS Interpreter Development.Module NumPy)
if(NOT Python_Development.Module_FOUND)
  message(FATAL_ERROR "The package needs Python 3.10 or later with its headers. On Debian: sudo apt-get install python3-dev")
endif()
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT (nanobind_ROOT AND Python_NumPy_FOUND))
  message(FATAL_ERROR "The package needs nanobind and NumPy: ${Python_EXECUTABLE} -m pip install nanobind numpy")
endif()
find_package(nanobind CONFIG REQUIRED)

file(GLOB binding_sources CONFIGURE_DEPENDS bindings/*.cpp)
nanobind_add_module(ferrule_python NOMINSIZE NB_SUPPRESS_WARNINGS ${binding_sources})
target_link_libraries(ferrule_python PRIVATE ferrule fmt::fmt Python::NumPy)
ferrule_limit_exports(ferrule_python)
target_compile_options(nanobind-static PRIVATE -w)

# The build tree holds an importable package, whose Python files are links to the sources.
set(package ${CMAKE_CURRENT_BINARY_DIR}/ferrule)
set_target_properties(ferrule_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package})
set(sources ${CMAKE_CURRENT_SOURCE_DIR}/ferrule)
file(GLOB_RECURSE package_files RELATIVE ${sources} CONFIGURE_DEPENDS ferrule/*.py ferrule/*.pyi ferrule/*.typed)
foreach(name IN LISTS package_files)
  cmake_path(GET name PARENT_PATH folder)
  file(MAKE_DIRECTORY ${package}/${folder})
  file(CREATE_LINK ${sources}/${name} ${package}/${name} SYMBOLIC)
endforeach()

if(SKBUILD)
  set_target_properties(ferrule_python PROPERTIES INSTALL_RPATH $ORIGIN/lib)
  install(TARGETS ferrule_python LIBRARY DESTINATION ferrule COMPONENT python)
  # The package holds the small libraries that Ferrule links, with their licences where Debian keeps them.
  set_target_properties(ferrule PROPERTIES INSTALL_RPATH $ORIGIN)
  # Unlike a RUNPATH, an RPATH also serves what those libraries link, such as RE2's Abseil. It also leaves the
  # interpreter's own in force, by which conda's finds the newer C++ runtime that its packages need.
  target_link_options(ferrule PRIVATE LINKER:--disable-new-dtags)
  target_link_options(ferrule_python PRIVATE LINKER:--disable-new-dtags)
  install(TARGETS ferrule RUNTIME_DEPENDENCY_SET linked LIBRARY DESTINATION ferrule/lib COMPONENT python)
  install(RUNTIME_DEPENDENCY_SET linked PRE_INCLUDE_REGEXES "^lib(fmt|hwy|re2|utf8proc|absl)" PRE_EXCLUDE_REGEXES .
          LIBRARY DESTINATION ferrule/lib COMPONENT python)
  foreach(name cli11 fmt hwy kissfft protozero re2 utf8proc)
    install(FILES /usr/share/doc/lib${name}-dev/copyright DESTINATION ferrule/lib/licenses RENAME ${name}
            COMPONENT python OPTIONAL)
  endforeach()
  if(TARGET ferrule_image_codecs)
    install(TARGETS ferrule_image_codecs LIBRARY DESTINATION ferrule/lib COMPONENT python)
  endif()

  # A wheel cannot know where its scripts will lie relative to its packages, so the command tries each layout:
  # a virtual environment or --user, the same on Fedora, Debian's /usr/local, and --target.
  set(python python${Python_VERSION_MAJOR}.${Python_VERSION_MINOR})
  set(layouts lib/${python}/site-packages lib64/${python}/site-packages lib/${python}/dist-packages .)
  list(TRANSFORM layouts REPLACE ".+" "$ORIGIN/../\\0/ferrule/lib")
  set_target_properties(ferrule_cli PROPERTIES INSTALL_RPATH "${layouts}")
  install(TARGETS ferrule_cli RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
endif()
