# All that lies before the seam. It needs no toolkit, and the test double uses it too.
file(GLOB provider_sources CONFIGURE_DEPENDS *.cpp)
add_library(ferrule_cuda_provider OBJECT EXCLUDE_FROM_ALL ${provider_sources})
target_link_libraries(ferrule_cuda_provider PUBLIC ferrule_internals)
set_target_properties(ferrule_cuda_provider PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)

option(FERRULE_BUILD_CUDA "Build the CUDA provider, if the toolkit and cuDNN are installed" ON)
if(NOT FERRULE_BUILD_CUDA)
  return()
endif()
find_package(CUDAToolkit 13 QUIET)
find_path(CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ${CUDAToolkit_INCLUDE_DIRS} ${CUDNN_ROOT}/include)
find_library(CUDNN_LIBRARY NAMES cudnn libcudnn.so.9 HINTS ${CUDAToolkit_LIBRARY_DIR} ${CUDNN_ROOT}/lib)
if(NOT (CUDAToolkit_FOUND AND CUDNN_INCLUDE_DIR AND CUDNN_LIBRARY))
  message(STATUS "CUDA 13 or cuDNN 9 is not installed, so the CUDA provider is left out")
  return()
endif()

# nvcc is called directly: enabling the language would cost every configure several seconds, and bypass the cache.
set(host_compiler ${CMAKE_CXX_COMPILER})
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  set(host_compiler g++) # nvcc refuses a Clang that is newer than itself.
endif()
file(GLOB kernel_sources CONFIGURE_DEPENDS nvidia/*.cu)
foreach(source IN LISTS kernel_sources)
  cmake_path(GET source STEM name)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}.cu.o)
  add_custom_command(
    OUTPUT ${object} DEPENDS ${source} DEPFILE ${object}.d COMMENT "Compiling ${name}.cu"
    COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${CUDAToolkit_NVCC_EXECUTABLE} -ccbin ${host_compiler} -std=c++20 -O2
            -lineinfo -gencode arch=compute_80,code=sm_80 -gencode "arch=compute_90,code=[sm_90,compute_90]"
            -Xcompiler -fPIC,-fvisibility=hidden $<$<BOOL:${FERRULE_WERROR}>:--Werror=all-warnings>
            -I ${PROJECT_SOURCE_DIR}/src -MD -MF ${object}.d -c ${source} -o ${object}
    VERBATIM COMMAND_EXPAND_LISTS)
  list(APPEND kernel_objects ${object})
endforeach()

file(GLOB library_sources CONFIGURE_DEPENDS nvidia/*.cpp)
ferrule_add_provider(cuda SOURCES ${library_sources} ${kernel_objects} LIBRARY_FOLDERS nvidia/cu13/lib nvidia/cudnn/lib)
target_include_directories(ferrule_cuda SYSTEM PRIVATE ${CUDNN_INCLUDE_DIR})
target_link_libraries(ferrule_cuda PRIVATE ferrule_cuda_provider CUDA::cudart_static CUDA::cublasLt ${CUDNN_LIBRARY})
set_target_properties(ferrule_cuda PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
