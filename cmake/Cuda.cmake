# Finds nvcc, and gives the targets ringside_cudart, ringside_cublas and ringside_libnccl. A process must hold only one
# of each of those libraries, so they are LibTorch's own where it came with them, and otherwise the toolkit's.
#
# Sets RINGSIDE_HAS_CUDA, RINGSIDE_HAS_NCCL, RINGSIDE_TORCH_HAS_CUDA and NCCL_INCLUDE_DIR.

set(RINGSIDE_HAS_CUDA OFF)
set(RINGSIDE_HAS_NCCL OFF)
set(RINGSIDE_TORCH_HAS_CUDA OFF)
if(RINGSIDE_CUDA)
  # In a project that requires 3.25, CMake 3.25.1 fails on a toolkit without libnvToolsExt, such as CUDA 13.
  set(required_cmake ${CMAKE_MINIMUM_REQUIRED_VERSION})
  set(CMAKE_MINIMUM_REQUIRED_VERSION 3.24)
  find_package(CUDAToolkit 12 QUIET)
  set(CMAKE_MINIMUM_REQUIRED_VERSION ${required_cmake})
endif()
if(NOT (RINGSIDE_CUDA AND CUDAToolkit_FOUND AND TARGET CUDA::cublas AND EXISTS "${CUDAToolkit_NVCC_EXECUTABLE}"))
  message(STATUS "Ringside: building for the CPU only (GPUs need nvcc 12 or later and cuBLAS: scripts/wheels gets them)")
  return()
endif()
if(torch_cuda_major AND NOT torch_cuda_major EQUAL CUDAToolkit_VERSION_MAJOR)
  message(FATAL_ERROR "The LibTorch at ${torch_root} is for CUDA ${torch_cuda_major}, but ${CUDAToolkit_NVCC_EXECUTABLE} "
    "is CUDA ${CUDAToolkit_VERSION}, and a process can hold only one. Set CUDAToolkit_ROOT or Torch_DIR to a matching one.")
endif()

set(RINGSIDE_HAS_CUDA ON)
if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
endif()
if(NOT CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  include(${CMAKE_CURRENT_LIST_DIR}/CudaArchitectures.cmake)
  execute_process(COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} --list-gpu-code OUTPUT_VARIABLE codes COMMAND_ERROR_IS_FATAL ANY)
  ringside_cuda_architectures("${codes}" CMAKE_CUDA_ARCHITECTURES)
endif()
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_CUDA_RUNTIME_LIBRARY None)  # Targets link ringside_cudart themselves.
enable_language(CUDA)
message(STATUS "Ringside: CUDA ${CUDAToolkit_VERSION}, for ${CMAKE_CUDA_ARCHITECTURES}")

# nvidia_library(TARGET NAME MAJOR FALLBACK)   Wheels keep libNAME in a package beside torch; archives keep it in lib/.
function(nvidia_library target name major fallback)
  if(torch_cuda_major)
    file(GLOB copies ${torch_root}/lib/lib${name}.so.${major} ${torch_root}/lib/lib${name}-*.so.${major}
      ${torch_root}/../nvidia/*/lib/lib${name}.so.${major})
  endif()
  list(APPEND copies ${fallback})
  list(GET copies 0 library)
  if(NOT library)
    return()
  endif()
  cmake_path(NORMAL_PATH library)
  add_library(${target} SHARED IMPORTED)
  set_target_properties(${target} PROPERTIES IMPORTED_LOCATION ${library})
  target_include_directories(${target} INTERFACE ${CUDAToolkit_INCLUDE_DIRS})
  cmake_path(GET library PARENT_PATH folder)
  set(CMAKE_INSTALL_RPATH ${CMAKE_INSTALL_RPATH} ${folder} PARENT_SCOPE)
  message(STATUS "Ringside: ${name} at ${library}")
endfunction()

nvidia_library(ringside_cudart cudart ${CUDAToolkit_VERSION_MAJOR} ${CUDA_cudart_LIBRARY})
nvidia_library(ringside_cublas cublas ${CUDAToolkit_VERSION_MAJOR} ${CUDA_cublas_LIBRARY})

if(torch_cuda_major)
  set(RINGSIDE_TORCH_HAS_CUDA ON)
  target_link_libraries(torch INTERFACE ringside_cudart)
  file(WRITE ${PROJECT_BINARY_DIR}/torch-version "${Torch_VERSION} for CUDA ${torch_cuda_major}\n")  # For the bundle.
  find_path(NCCL_INCLUDE_DIR nccl.h PATHS ${torch_root}/../nvidia/nccl/include NO_DEFAULT_PATH NO_CACHE)
endif()
set(nccl_wheel ${CUDAToolkit_BIN_DIR}/../../nccl)  # It lies beside a toolkit that is a wheel too.
find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS} ENV NCCL_HOME ${nccl_wheel}
  PATH_SUFFIXES include NO_CACHE)
find_library(NCCL_LIBRARY NAMES nccl libnccl.so.2 NAMES_PER_DIR HINTS ${CUDAToolkit_LIBRARY_DIR} ENV NCCL_HOME ${nccl_wheel}
  PATH_SUFFIXES lib)
if(NCCL_INCLUDE_DIR)
  nvidia_library(ringside_libnccl nccl 2 ${NCCL_LIBRARY})
endif()
if(TARGET ringside_libnccl)
  set(RINGSIDE_HAS_NCCL ON)
  target_include_directories(ringside_libnccl INTERFACE ${NCCL_INCLUDE_DIR})
else()
  message(STATUS "Ringside: no NCCL (set NCCL_HOME), so a job can use only one GPU")
endif()
