#pragma once

// Each test gives the same values to a fused layer, and to LibTorch's own operations in fp64 on the CPU.

#include <ATen/ATen.h>
#include <torch/csrc/autograd/autograd.h>

#include <array>
#include <cstdlib>
#include <string>
#include <vector>

#include "models/torch/fused/layers.hpp"
#include "tests/support/checks.hpp"

namespace ringside::test {

using at::Tensor;
using Sizes = std::vector<std::int64_t>;

/// The CPU stands for the emulator, whose library must then come first on LD_LIBRARY_PATH.
inline at::Device fused_device() {
  const char* name = std::getenv("RINGSIDE_DEVICE");
  return name != nullptr && std::string(name) == "cuda" ? at::Device(at::kCUDA, 0) : at::Device(at::kCPU);
}

class Seeded : public testing::Test {
 protected:
  void SetUp() override { at::manual_seed(1); }

  Dice dice{1};
};

/// How a tensor lies in memory. The kernels read only the first kind.
enum class Layout { kDense, kStrided, kMisaligned };
constexpr std::array kLayouts{Layout::kDense, Layout::kStrided, Layout::kMisaligned};

/// A copy on the fused layers' device, between NaNs that spoil the result of any read outside it.
inline Tensor arranged(const Tensor& values, Layout layout = Layout::kDense) {
  constexpr std::int64_t kMargin = 64;
  const auto order = values.dim() == 4 ? at::MemoryFormat::ChannelsLast : at::MemoryFormat::Contiguous;
  Sizes strides = at::empty(values.sizes(), values.options(), order).strides().vec();
  const std::int64_t spacing = layout == Layout::kStrided ? 2 : 1;
  for (std::int64_t& stride : strides) stride *= spacing;
  const Tensor memory = at::full({spacing * values.numel() + 2 * kMargin}, values.is_floating_point() ? NAN : -1,
                                 values.options().device(fused_device()));
  const std::int64_t start = layout == Layout::kMisaligned ? kMargin + 1 : kMargin;
  return memory.as_strided(values.sizes(), strides, start).copy_(values).detach();
}

/// The same values for both sides.
struct Operand {
  Operand(const Tensor& values, at::ScalarType type, Layout layout = Layout::kDense)
      : exact(values.to(type).to(at::kDouble).requires_grad_()),
        fused(arranged(values.to(type), layout).requires_grad_()) {}

  Tensor exact;
  Tensor fused;
};

/// Random multiples of `step`, up to `most` of them either way. Short sums of them are exact in bf16, which keeps the
/// rounding of one step from hiding a fault in the next.
inline Tensor multiples(at::IntArrayRef sizes, double step, int most) {
  return at::randint(-most, most + 1, sizes, at::kFloat) * step;
}

inline Tensor in_fp64(const Tensor& x) { return x.detach().to(at::kCPU, at::kDouble); }

/// Whether every element is the exact one, but for one rounding to its own type and the noise of sums in fp32.
inline testing::AssertionResult is_rounded(const Tensor& found, const Tensor& exact) {
  if (!found.defined()) return testing::AssertionFailure() << "it is undefined";
  if (found.sizes() != exact.sizes()) return testing::AssertionFailure() << c10::str("its sizes are ", found.sizes());
  const Tensor wanted = in_fp64(exact);
  const double rounding = found.scalar_type() == at::kBFloat16 ? 1.0 / 256 : 1e-6;
  const double typical = wanted.nan_to_num(0, 0, 0).square().mean().sqrt().item<double>();
  const Tensor wrong = at::isclose(in_fp64(found), wanted, rounding, 2e-5 * (1 + typical), true).logical_not();
  if (!wrong.any().item<bool>()) return testing::AssertionSuccess();
  return testing::AssertionFailure() << wrong.sum().item<std::int64_t>() << " of " << wrong.numel()
                                     << " are wrong, such as " << in_fp64(found).masked_select(wrong)[0].item<double>()
                                     << " for " << wanted.masked_select(wrong)[0].item<double>();
}

/// The norm of the error over that of the exact tensor, for results of operands that were themselves rounded.
inline double relative_error(const Tensor& found, const Tensor& exact) {
  EXPECT_EQ(found.sizes().vec(), exact.sizes().vec());
  const auto error = (in_fp64(found) - in_fp64(exact)).norm().item<double>();
  return error == 0 ? 0 : error / in_fp64(exact).norm().item<double>();
}

/// Each rounding to bf16 adds about 0.0017, and a gradient that comes from a product has met up to four.
constexpr double kProductError = 0.006;

}  // namespace ringside::test
