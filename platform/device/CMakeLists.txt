ringside_library(device FOLDERS cpu USES topology LINKS PkgConfig::xxhash)
target_include_directories(ringside_device SYSTEM PRIVATE ${openblas_INCLUDE_DIRS})
# Without fused multiply-adds, every instruction set gives the same bits. Clang warns of each loop that it leaves scalar.
set_source_files_properties(cpu/elementwise.cpp PROPERTIES
  COMPILE_OPTIONS "-fopenmp-simd;-fno-math-errno;-fno-trapping-math;-ffp-contract=off;$<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>")

if(RINGSIDE_HAS_CUDA)
  ringside_plugin(cuda cuda USES device LINKS ringside_cudart ringside_cublas ${CMAKE_DL_LIBS})
  target_compile_options(ringside_cuda PRIVATE
    "$<$<COMPILE_LANGUAGE:CUDA>:--fmad=false;$<$<BOOL:${RINGSIDE_WERROR}>:--Werror=all-warnings>>")
endif()
