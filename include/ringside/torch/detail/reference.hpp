#pragma once

// Decides whether a replayed pass gave a plain pass's results.

#include <algorithm>
#include <cmath>
#include <map>
#include <sstream>
#include <string>

#include <ringside/torch/detail/bridge.hpp>

namespace ringside::torch::detail {

/// What a training pass leaves on the device, under names for messages.
struct PassResults {
  /// The losses, and the module's buffers.
  NamedTensors forward;
  NamedTensors gradients;
};

/// A plain pass's results. They are kept on the host, so that a trial takes no more device memory than a step does.
class Reference {
 public:
  /// `rounding` is the relative error of one operation in the pass's precision.
  Reference(const PassResults& plain, double rounding) : rounding_(rounding) {
    for (const auto& [name, tensor] : plain.forward) keep(name, tensor);
    double squares = 0;
    double count = 0;
    for (const auto& [name, tensor] : plain.gradients) {
      squares += std::pow(keep(name, tensor), 2);
      count += static_cast<double>(tensor.numel());
    }
    typical_gradient_ = std::sqrt(squares / std::max(count, 1.0));
  }

  /// Backward kernels may add in any order, so a second plain pass shows how far each gradient can stray. That counts
  /// only as far as rounding could explain it: a gradient that is zero in theory is all rounding, of typical values.
  void widen(const PassResults& second_plain) {
    for (const auto& [name, tensor] : second_plain.gradients) {
      const auto found = expected_.find(name);
      if (found == expected_.end()) continue;
      Expected& expected = found->second;
      const double typical = typical_gradient_ * std::sqrt(static_cast<double>(tensor.numel()));
      const double explicable = 16 * rounding_ * std::max(expected.norm, typical);
      expected.allowance += std::min(explicable, 4 * distance(tensor, expected.values));
    }
  }

  /// Names the first tensor that differs by more than rounding. Empty if none does.
  [[nodiscard]] std::string difference(const PassResults& replayed) const {
    auto unseen = expected_;
    for (const NamedTensors* tensors : {&replayed.forward, &replayed.gradients}) {
      for (const auto& [name, tensor] : *tensors) {
        const auto node = unseen.extract(name);
        if (!node) return "a replayed pass gives " + name + ", and a plain one does not";
        const Expected& expected = node.mapped();
        const double apart = distance(tensor, expected.values);
        if (apart <= expected.allowance) continue;
        std::ostringstream text;
        text.precision(2);
        text << "in " << name << ", a replayed pass differs from a plain one by " << apart << ", against a norm of "
             << expected.norm;
        return text.str();
      }
    }
    return unseen.empty() ? "" : "a plain pass gives " + unseen.begin()->first + ", and a replayed one does not";
  }

 private:
  struct Expected {
    at::Tensor values;
    double norm;
    double allowance;
  };

  double keep(const std::string& name, const at::Tensor& tensor) {
    const at::Tensor values = tensor.detach().to(at::kCPU, tensor.scalar_type(), false, true).reshape(-1);
    double squares = 0;
    for (const at::Tensor& piece : values.split(kPiece))
      squares += piece.to(at::kDouble).nan_to_num(0, 0, 0).square().sum().item<double>();
    const double norm = std::sqrt(squares);
    expected_[name] = {values, norm, values.is_floating_point() ? rounding_ * norm : 0};
    return norm;
  }

  /// Values that are not finite, such as a mask's, count as equal where both sides have the same one.
  static double distance(const at::Tensor& tensor, const at::Tensor& expected) {
    const std::vector<at::Tensor> ours = tensor.detach().reshape(-1).split(kPiece);
    const std::vector<at::Tensor> theirs = expected.split(kPiece);
    double squares = 0;
    for (std::size_t piece = 0; piece < ours.size(); ++piece) {
      const at::Tensor own = ours[piece].cpu().to(at::kDouble);
      const at::Tensor other = theirs[piece].to(at::kDouble);
      const at::Tensor same = own.eq(other).logical_or_(own.isnan().logical_and_(other.isnan()));
      squares += (own - other).masked_fill_(same, 0).square_().sum().item<double>();
    }
    return std::sqrt(squares);
  }

  /// Elements that are compared at a time.
  static constexpr std::int64_t kPiece = std::int64_t{1} << 18;

  double rounding_;
  double typical_gradient_ = 0;
  std::map<std::string, Expected> expected_;
};

}  // namespace ringside::torch::detail
