// LibTorch multiplies bf16 matrices into fp32 only on GPUs. This gives the CPU that operation, for the emulator.

#include <ATen/ops/mm.h>
#include <torch/library.h>

namespace {

at::Tensor wide_product(const at::Tensor& left, const at::Tensor& right, at::ScalarType type) {
  TORCH_CHECK(left.scalar_type() == at::kBFloat16 && right.scalar_type() == at::kBFloat16 && type == at::kFloat,
              "only a product of bf16 matrices into fp32 is emulated");
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::DispatchKey::AutocastCPU);
  return at::mm(left.to(type), right.to(type));
}

TORCH_LIBRARY_IMPL(aten, CPU, library) { library.impl("mm.dtype", wide_product); }

}  // namespace
