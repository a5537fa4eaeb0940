add_executable(classify shapes/classify.cpp)
target_link_libraries(classify PRIVATE ferrule::ferrule)

add_test(NAME classify_example COMMAND classify ${CMAKE_CURRENT_SOURCE_DIR}/shapes/shapes.onnx)
set_tests_properties(classify_example PROPERTIES PASS_REGULAR_EXPRESSION "class 0 of \\[\"circle\"")

add_executable(custom_operator shapes/custom_operator.cpp)
target_link_libraries(custom_operator PRIVATE ferrule::ferrule)

add_test(NAME custom_operator_example COMMAND custom_operator ${CMAKE_CURRENT_SOURCE_DIR}/shapes/shapes.onnx)
set_tests_properties(custom_operator_example PROPERTIES PASS_REGULAR_EXPRESSION "1000: the best class has 0.2")

# Also built here, so that it is held to the project's warnings.
add_executable(toy_provider provider/toy_provider.cpp)
target_link_libraries(toy_provider PRIVATE ferrule::ferrule)

if(PROJECT_IS_TOP_LEVEL)
  add_test(NAME installed_provider_example
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/build_outside.sh ${CMAKE_COMMAND} ${PROJECT_BINARY_DIR}
                   ${CMAKE_CURRENT_SOURCE_DIR}/provider toy_provider ${CMAKE_CURRENT_SOURCE_DIR}/shapes/shapes.onnx)
  set_tests_properties(installed_provider_example PROPERTIES
                       PASS_REGULAR_EXPRESSION "[1-9] nodes ran on toy, and the class is 0"
                       ENVIRONMENT "CXX=${CMAKE_CXX_COMPILER};CXXFLAGS=${CMAKE_CXX_FLAGS};CMAKE_GENERATOR=${CMAKE_GENERATOR}")
endif()

if(TARGET real_onnxruntime)
  add_executable(ort_embed ort/embed.cpp)
  target_link_libraries(ort_embed PRIVATE real_onnxruntime)
  # So that the loader's path alone decides which library it gets.
  set_target_properties(ort_embed PROPERTIES SKIP_BUILD_RPATH ON)
endif()
