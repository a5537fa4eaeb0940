# The CUDA provider on a make-believe GPU. It is never installed.
add_library(cuda_double MODULE gpu.cpp machine.cpp plain.cpp)
target_include_directories(cuda_double PRIVATE ../..)
target_link_libraries(cuda_double PRIVATE ferrule_cuda_provider)
set_target_properties(cuda_double PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
