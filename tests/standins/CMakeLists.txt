# Libraries with the names of NVIDIA's. Tests put this folder on LD_LIBRARY_PATH, and run the product's own binaries.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_library(standin_world SHARED memory.cpp streams.cpp world.cpp)
target_link_libraries(standin_world PUBLIC ringside_internal)
target_include_directories(standin_world SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS} ${NCCL_INCLUDE_DIR})

add_custom_target(standins)
function(ringside_standin name version)
  add_library(standin_${name} SHARED ${ARGN})
  target_link_libraries(standin_${name} PUBLIC standin_world)
  # NVIDIA's libraries give their symbols their own name as a version.
  target_link_options(standin_${name} PRIVATE LINKER:--default-symver)
  set_target_properties(standin_${name} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version})
  add_dependencies(standins standin_${name})
endfunction()

# The product's kernels, on the emulator. They are hidden, since libringside_cuda.so has the same names.
add_library(standin_kernels STATIC)
ringside_emulate(standin_kernels ${PROJECT_SOURCE_DIR}/platform/device/cuda/entry_points.cu)
target_include_directories(standin_kernels PRIVATE ${PROJECT_SOURCE_DIR}/include)
set_target_properties(standin_kernels PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)

ringside_standin(cudart ${CUDAToolkit_VERSION_MAJOR} cuda_kernels.cpp cuda_runtime.cpp)
ringside_standin(cublas ${CUDAToolkit_VERSION_MAJOR} cublas.cpp)
ringside_standin(nvidia-ml 1 nvml.cpp)
ringside_standin(nccl 2 fabric.cpp nccl.cpp nccl_process.cpp nccl_rings.cpp)
target_link_libraries(standin_cudart PRIVATE standin_kernels)
target_link_libraries(standin_cublas PRIVATE PkgConfig::openblas)

# Checks the stand-ins themselves, by breaking each rule.
add_executable(standin_tests strictness_test.cpp)
target_link_libraries(standin_tests PRIVATE standin_cudart standin_cublas standin_nccl)
ringside_discover_tests(standin_tests system)
