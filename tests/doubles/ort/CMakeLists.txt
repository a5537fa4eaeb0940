if(NOT TARGET ferrule_ort)
  return()
endif()

add_custom_target(ort_doubles)
foreach(double plugin recorder)
  add_library(ort_${double} MODULE ${double}.cpp)
  target_link_libraries(ort_${double} PRIVATE ferrule_ort_headers ${CMAKE_DL_LIBS})
  target_compile_options(ort_${double} PRIVATE -O0)
  set_target_properties(ort_${double} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/doubles
                        CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
  add_dependencies(ort_doubles ort_${double})
endforeach()
# To see how the lock of CUDA graphs is held.
target_link_libraries(ort_recorder PRIVATE ferrule_internals)
