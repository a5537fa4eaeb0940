add_executable(fma_limit fma_limit.cpp)
target_include_directories(fma_limit PRIVATE . ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(fma_limit PRIVATE hwy::hwy)

if(TARGET onnxruntime_so_1)
  add_executable(c_api_call c_api_call.cpp)
  target_include_directories(c_api_call SYSTEM PRIVATE ${ORT_INCLUDE_DIR})
  target_link_libraries(c_api_call PRIVATE ferrule onnxruntime_so_1)
endif()
