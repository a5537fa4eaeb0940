add_library(ferrule_image_codecs MODULE entry.cpp)
target_include_directories(ferrule_image_codecs PRIVATE ..)
target_include_directories(ferrule_image_codecs SYSTEM PRIVATE ${OPENCV_INCLUDE_DIR})
target_link_libraries(ferrule_image_codecs PRIVATE ${OPENCV_IMGCODECS_LIBRARY} ${OPENCV_CORE_LIBRARY})
set_target_properties(ferrule_image_codecs PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
                      CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON INSTALL_RPATH_USE_LINK_PATH ON)
# libferrule.so looks for the module beside itself, so whatever builds one builds both.
add_dependencies(ferrule ferrule_image_codecs)
ferrule_limit_exports(ferrule_image_codecs)
