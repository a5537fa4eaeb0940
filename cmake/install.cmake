# `cmake --install`: the library with its headers and CMake package, the providers' modules, and the command.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/ferrule)
install(TARGETS ferrule EXPORT ferrule LIBRARY COMPONENT library INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ferrule TYPE INCLUDE COMPONENT library)
install(EXPORT ferrule FILE ferruleConfig.cmake NAMESPACE ferrule:: DESTINATION ${package_folder} COMPONENT library)
write_basic_package_version_file(ferruleConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/ferruleConfigVersion.cmake DESTINATION ${package_folder} COMPONENT library)

get_property(modules GLOBAL PROPERTY ferrule_provider_targets)
if(TARGET ferrule_image_codecs)
  list(APPEND modules ferrule_image_codecs)
endif()
# Outside a wheel, the libraries that these link stay where the build found them.
set_target_properties(ferrule ${modules} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS ${modules} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT modules)

file(RELATIVE_PATH library_folder ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(ferrule_cli PROPERTIES INSTALL_RPATH $ORIGIN/${library_folder} INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS ferrule_cli RUNTIME COMPONENT command)
