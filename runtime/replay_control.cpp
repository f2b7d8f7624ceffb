#include "runtime/replay_control.hpp"

#include <algorithm>

#include "pipeline/delivery.hpp"
#include "runtime/agreement.hpp"

namespace ringside {

ReplayControl::Step ReplayControl::before_step(const Batch& batch, std::uint64_t step) {
  if (replay_ == nullptr) return {};
  const detail::Delivery& delivery = *batch.delivery;
  const std::size_t full_size = std::min<std::size_t>(delivery.options.global_batch, delivery.dataset_size);
  if (delivery.spec != spec_ || full_size != global_size_) {
    release();
    spec_ = delivery.spec;
    global_size_ = full_size;
  }
  if (batch.global_size != full_size) {
    make_room();
    return {};
  }
  if (captured_) return {.replayed = true};
  if (++plain_steps_ <= kPlainSteps) return {.warm_up = true};
  return {.replayed = capture(batch, step), .warm_up = true};
}

void ReplayControl::make_room() {
  if (captured_ && crowded_) release();
}

void ReplayControl::release() {
  job_.device().compute().synchronize();
  replay_->release();
  captured_ = false;
  plain_steps_ = 0;
}

bool ReplayControl::capture(const Batch& batch, std::uint64_t seed) {
  // LibTorch's own waits could not notice a dead peer, so no collective may be left on the stream.
  job_.device().compute().synchronize();
  const std::string own_objection = replay_->capture(passes_.split(batch), seed);
  const std::string objection = first_objection(job_.group(), "proving a capture", own_objection);
  if (!objection.empty()) {
    replay_->give_up();
    replay_ = nullptr;
    job_.warn({"training goes on without replay: " + objection});
    return false;
  }
  crowded_ = !first_objection(job_.group(), "sizing a capture", replay_->leaves_room() ? "" : "no room").empty();
  captured_ = true;
  return true;
}

}  // namespace ringside
