ringside_library(device FOLDERS cpu USES topology LINKS PkgConfig::xxhash PkgConfig::highway)
target_include_directories(ringside_device SYSTEM PRIVATE ${openblas_INCLUDE_DIRS})
if(NOT RINGSIDE_SANITIZE)
  set(optimized -O3)
endif()
# Highway includes this file in itself. Its loops are several times slower below -O3, whatever the build type.
# Without fused multiply-adds, every instruction set gives the same bits.
set_source_files_properties(cpu/cpu_kernels.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
  COMPILE_OPTIONS "${optimized};-fno-math-errno;-fno-trapping-math;-ffp-contract=off")
ringside_plugin(openblas cpu/openblas USES base LINKS PkgConfig::openblas)

if(RINGSIDE_HAS_CUDA)
  ringside_plugin(cuda cuda USES device LINKS ringside_cudart ringside_cublas ${CMAKE_DL_LIBS})
  target_compile_options(ringside_cuda PRIVATE
    "$<$<COMPILE_LANGUAGE:CUDA>:--fmad=false;$<$<BOOL:${RINGSIDE_WERROR}>:--Werror=all-warnings>>")
endif()
