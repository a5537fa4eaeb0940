add_executable(classify shapes/classify.cpp)
target_link_libraries(classify PRIVATE ferrule::ferrule)

add_test(NAME classify_example COMMAND classify ${CMAKE_CURRENT_SOURCE_DIR}/shapes/shapes.onnx)
set_tests_properties(classify_example PROPERTIES PASS_REGULAR_EXPRESSION "class 0 of \\[\"circle\"")

add_executable(custom_operator shapes/custom_operator.cpp)
target_link_libraries(custom_operator PRIVATE ferrule::ferrule)

add_test(NAME custom_operator_example COMMAND custom_operator ${CMAKE_CURRENT_SOURCE_DIR}/shapes/shapes.onnx)
set_tests_properties(custom_operator_example PROPERTIES PASS_REGULAR_EXPRESSION "1000: the best class has 0.2")
