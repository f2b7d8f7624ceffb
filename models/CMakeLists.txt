ringside_library(models USES train)

if(RINGSIDE_HAS_TORCH)
  # Only a header, so that it is compiled against the user's own LibTorch.
  add_library(ringside_torch INTERFACE)
  target_link_libraries(ringside_torch INTERFACE ringside torch)
  add_library(ringside::torch ALIAS ringside_torch)

  # The fused layers multiply bf16 matrices into fp32, which came with LibTorch 2.8.
  if(RINGSIDE_TORCH_HAS_CUDA AND Torch_VERSION VERSION_GREATER_EQUAL 2.8)
    # A library of their own, so that they can be compiled and tested apart from LibTorch.
    set(kernels batch_norm.cu bias.cu cross_entropy.cu layer_norm.cu max_pool.cu)
    list(TRANSFORM kernels PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/torch/fused/kernels/)
    add_library(ringside_torch_kernels SHARED ${kernels})
    target_link_libraries(ringside_torch_kernels PRIVATE ringside_internal ringside_cudart)
    set_target_properties(ringside_torch_kernels PROPERTIES OUTPUT_NAME ringside_fused_kernels)
    target_compile_options(ringside_torch_kernels PRIVATE $<$<BOOL:${RINGSIDE_WERROR}>:--Werror=all-warnings>)
    set(fused batch_norm.cpp gpt_pass.cpp head.cpp layer_norm.cpp linear.cpp max_pool.cpp obstacle.cpp resnet_pass.cpp)
  else()
    set(fused absent.cpp)
  endif()
  list(TRANSFORM fused PREPEND torch/fused/)

  # A plug-in too, but it hides only Ringside's libraries: LibTorch's inline code must find LibTorch's own statics.
  add_library(ringside_torch_models SHARED torch/plugin.cpp ${fused})
  ringside_unity_build(ringside_torch_models)
  target_link_libraries(ringside_torch_models PRIVATE
    ringside_models torch $<TARGET_NAME_IF_EXISTS:ringside_torch_kernels>)
  target_link_options(ringside_torch_models PRIVATE LINKER:--exclude-libs,ALL LINKER:--no-undefined)
  # One unit for both folders, since LibTorch's headers take so long.
  set_source_files_properties(${fused} PROPERTIES UNITY_GROUP all_torch)
  target_compile_options(ringside_torch_models PRIVATE -O1)  # Its time is all spent inside LibTorch.
endif()
