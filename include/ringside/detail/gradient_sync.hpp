#pragma once

// The part of torch.hpp's `DataParallel` that needs no LibTorch. It is no part of the API.

#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

#include <ringside/context.hpp>
#include <ringside/model.hpp>

namespace ringside::detail {

/// How many cores the rank is bound to.
int cores_of(Context& context);
/// Throws unless a loader made the batch.
const SampleSpec& spec_of(const Batch& batch);
/// Whether every rank's share has its usual size and shape.
bool is_full(const Batch& batch);
/// Has the batch's loader make a call when it takes the batch's memory back.
void when_released(const Batch& batch, std::function<void()> call);

/// The steps of a loop that the program keeps: one rank's gradients, in buckets that are averaged over the ranks while
/// backward goes on. A step is `take` if a loader feeds it, `begin`, `ready` for each parameter, and `finish`.
class GradientSync {
 public:
  /// Collective. The tensors' data is not used.
  GradientSync(Context& context, const std::vector<NamedTensor>& parameters, std::size_t bucket_bytes, DataType wire);
  GradientSync(const GradientSync&) = delete;
  GradientSync& operator=(const GradientSync&) = delete;
  ~GradientSync();

  [[nodiscard]] void* gradient(std::size_t parameter) const;
  /// A float for each parameter, on the device, which `finish` sums over the ranks.
  [[nodiscard]] float* flags() const;

  /// The next backward pass belongs to this batch.
  void take(const Batch& batch);
  void begin(bool reduce);
  void ready(std::size_t parameter);
  /// Every parameter must be ready. The compute stream then waits for the averages. Collective, if reducing.
  void finish();
  /// Says once that a parameter got no gradient.
  void note_unused(std::size_t parameter);
  /// Whether every rank's last gradients were finite. If not, it warns and names them. Collective, and blocks.
  [[nodiscard]] bool finite();
  [[nodiscard]] Report report(const std::vector<NamedTensor>& weights);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace ringside::detail
