add_executable(fma_limit fma_limit.cpp)
target_include_directories(fma_limit PRIVATE . ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(fma_limit PRIVATE hwy::hwy)
