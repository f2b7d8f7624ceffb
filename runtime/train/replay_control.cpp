#include "runtime/train/replay_control.hpp"

#include "pipeline/loader/batch_info.hpp"
#include "runtime/session/agreement.hpp"

namespace ringside::train {

ReplayControl::Step ReplayControl::before_step(const Batch& batch, std::uint64_t step) {
  if (replay_ == nullptr) return {};
  const detail::BatchInfo& info = *batch.info;
  if (!info.is_full) {
    make_room();
    return {};
  }
  if (info.spec != spec_ || batch.global_size != global_size_) {
    release();
    spec_ = info.spec;
    global_size_ = batch.global_size;
  }
  if (captured_) return {.replayed = true};
  if (++plain_steps_ <= kPlainSteps) return {.warm_up = true};
  return {.replayed = capture(batch, step), .warm_up = true};
}

void ReplayControl::make_room() {
  if (captured_ && crowded_) release();
}

void ReplayControl::release() {
  rank_.device.compute().synchronize();
  replay_->release();
  captured_ = false;
  plain_steps_ = 0;
}

bool ReplayControl::capture(const Batch& batch, std::uint64_t seed) {
  // LibTorch's own waits could not notice a dead peer, so no collective may be left on the stream.
  rank_.device.compute().synchronize();
  std::vector<Batch> parts(runner_.micro_batches(batch));
  for (std::size_t index = 0; index < parts.size(); ++index) parts[index] = runner_.micro_batch(batch, index);
  const std::string own_objection = replay_->capture(parts, seed);
  const std::string objection = session::first_objection(rank_.control, "proving a capture", own_objection);
  if (!objection.empty()) {
    replay_->give_up();
    replay_ = nullptr;
    rank_.warnings.share({"training goes on without replay: " + objection});
    return false;
  }
  crowded_ =
      !session::first_objection(rank_.control, "sizing a capture", replay_->leaves_room() ? "" : "no room").empty();
  captured_ = true;
  return true;
}

}  // namespace ringside::train
