add_executable(classify shapes/classify.cpp)
target_link_libraries(classify PRIVATE ferrule::ferrule)

add_test(NAME classify_example COMMAND classify ${CMAKE_CURRENT_SOURCE_DIR}/shapes/shapes.onnx)
set_tests_properties(classify_example PROPERTIES PASS_REGULAR_EXPRESSION "class 0 of \\[\"circle\"")
