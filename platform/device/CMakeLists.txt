ringside_layer(ringside_device
  activity.cpp device.cpp host_memory.cpp storage_wait.cpp cpu/blas.cpp cpu/cpu_device.cpp cpu/cpu_stream.cpp
  cpu/elementwise.cpp cpu/openblas.cpp cpu/tile_kernel.cpp
  USES ringside_topology LINKS ${CMAKE_DL_LIBS})
target_include_directories(ringside_device SYSTEM PRIVATE ${openblas_INCLUDE_DIRS})
# Without fused multiply-adds, every instruction set gives the same bits. Clang warns of each loop that it leaves scalar.
set_source_files_properties(cpu/elementwise.cpp PROPERTIES
  COMPILE_OPTIONS "-fopenmp-simd;-fno-math-errno;-fno-trapping-math;-ffp-contract=off;$<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>")

if(RINGSIDE_HAS_CUDA)
  ringside_layer(ringside_cuda
    cuda/cuda_device.cpp cuda/cuda_stream.cpp cuda/entry_points.cu
    USES ringside_device LINKS ringside_cudart ringside_cublas ${CMAKE_DL_LIBS})
  target_compile_options(ringside_cuda PRIVATE
    "$<$<COMPILE_LANGUAGE:CUDA>:--fmad=false;$<$<BOOL:${RINGSIDE_WERROR}>:--Werror=all-warnings>>")
endif()
