#pragma once

// Captures a module's training pass as graphs, and replays them: one for forward, and one for each bucket of gradients.
// The trainer hears of gradients between the graphs, so all-reduce still overlaps backward, and NCCL, its deadlines,
// the step's timers and the optimizer all stay outside the capture.

#include <map>

#include <ringside/detail/replay.hpp>
#include <ringside/torch/detail/graphs.hpp>
#include <ringside/torch/detail/module_runner.hpp>
#include <ringside/torch/detail/reference.hpp>

namespace ringside::torch::detail {

class Replayer final : public ringside::detail::Replay {
 public:
  /// The device and the runner must outlive it.
  Replayer(Device& device, ModuleRunner& runner, MakeGraphs make_graphs)
      : device_(device), runner_(runner), make_graphs_(std::move(make_graphs)) {}

  /// Replays forward, if this size of batch has been captured. Otherwise it keeps the batch, to capture on later.
  [[nodiscard]] std::optional<Scores> forward(const Batch& batch, const Fields& fields) {
    if (!ringside::detail::is_full(batch)) return std::nullopt;
    const auto found = recordings_.find(key_of(batch));
    if (graphs_ && found != recordings_.end()) return replay_forward(found->second, fields);
    if (!graphs_ && !given_up_) {
      Recording& recording = recordings_[key_of(batch)] = {};
      for (const auto& [name, tensor] : fields) recording.fields.add(name, tensor.clone());
    }
    return std::nullopt;
  }

  /// Follows a `forward` that replayed.
  void backward(const Batch& batch, const ModuleRunner::OnReady& on_ready) {
    for (const Segment& segment : recordings_.at(key_of(batch)).backward) {
      graphs_->launch(segment.graph);
      on_ready(segment.ready);
    }
  }

  [[nodiscard]] std::string capture(std::span<const Batch> parts, std::uint64_t seed) override {
    const OnComputeStream stream(device_);
    std::map<Key, Batch> trials;
    for (const Batch& part : parts) trials.emplace(key_of(part), part);
    std::erase_if(recordings_, [&](const auto& entry) { return !trials.contains(entry.first); });

    const SavedBuffers buffers(runner_.contents().buffers);
    std::string objection;
    try {
      objection = capture_and_prove(trials, seed, stream.device(), buffers);
    } catch (const c10::Error& error) {
      const std::string cause = error.what_without_backtrace();
      objection = "the pass cannot be captured: " + cause.substr(0, cause.find('\n'));
    }
    buffers.restore();
    return objection;
  }

  [[nodiscard]] bool leaves_room() const override {
    const OnComputeStream stream(device_);
    return !graphs_ || graphs_->leaves_room();
  }

  void release() override {
    recordings_.clear();
    graphs_.reset();
    given_up_ = false;
  }

  void give_up() override {
    release();
    given_up_ = true;
  }

 private:
  /// A part's samples, and the whole batch's, which the loss is divided by.
  using Key = std::pair<std::size_t, std::size_t>;
  static Key key_of(const Batch& batch) { return {batch.size, batch.global_size}; }

  struct Segment {
    std::size_t graph;
    Indices ready;
  };

  /// The graphs read `fields`, and write `scores`.
  struct Recording {
    Fields fields;
    Scores scores;
    std::size_t forward = 0;
    std::vector<Segment> backward;
  };

  /// A trial's passes must not count in BatchNorm's statistics.
  class SavedBuffers {
   public:
    explicit SavedBuffers(const NamedTensors& buffers) {
      for (const auto& [name, buffer] : buffers)
        saved_.emplace_back(buffer.variable_data(), buffer.detach().to(at::kCPU, buffer.scalar_type(), false, true));
    }

    void restore() const {
      for (const auto& [buffer, values] : saved_) buffer.copy_(values);
    }

   private:
    std::vector<std::pair<at::Tensor, at::Tensor>> saved_;
  };

  /// The plain passes all come first, since their memory and the graphs' would not fit together.
  std::string capture_and_prove(const std::map<Key, Batch>& trials, std::uint64_t seed, at::Device device,
                                const SavedBuffers& buffers) {
    const auto start_afresh = [&] {
      buffers.restore();
      at::manual_seed(seed);
    };
    std::map<Key, Reference> references;
    for (const auto& [key, batch] : trials) {
      start_afresh();
      Reference& reference = references.try_emplace(key, plain_pass(batch, device), rounding(device)).first->second;
      start_afresh();
      reference.widen(plain_pass(batch, device));
    }

    // On an earlier batch and with another seed, so that whatever the capture freezes shows as a difference.
    at::manual_seed(~seed);
    device_.compute().synchronize();
    graphs_ = make_graphs_();
    // The largest goes first, and the other then fits in its memory.
    for (auto trial = trials.rbegin(); trial != trials.rend(); ++trial)
      record(recordings_.at(trial->first), trial->second.global_size);

    for (const auto& [key, batch] : trials) {
      start_afresh();
      std::string difference = references.at(key).difference(replayed_pass(batch, device));
      if (!difference.empty()) return difference;
    }
    return "";
  }

  /// Half a unit in the last place of bf16; and on a GPU, that of TF32, which cuDNN may use for float32.
  [[nodiscard]] double rounding(at::Device device) const {
    if (runner_.bf16()) return 0x1p-8;
    return device.is_cuda() ? 0x1p-11 : 0x1p-16;
  }

  void record(Recording& recording, std::size_t global_size) {
    const auto cut = [&](const Indices& ready) {
      recording.backward.push_back({graphs_->end(), ready});
      graphs_->begin();
    };
    try {
      graphs_->begin();
      const Scores scores = runner_.forward(recording.fields, true);
      recording.forward = graphs_->end();
      graphs_->begin();
      const Indices last = runner_.backward(scores.losses, global_size, cut);
      recording.backward.push_back({graphs_->end(), last});
      recording.scores = {scores.losses.detach(), scores.right.defined() ? scores.right.detach() : at::Tensor(),
                          scores.weights};
    } catch (...) {
      graphs_->abandon();
      throw;
    }
  }

  Scores replay_forward(const Recording& recording, const Fields& fields) {
    for (const auto& [name, tensor] : recording.fields) tensor.copy_(fields[name]);
    graphs_->launch(recording.forward);
    return recording.scores;
  }

  PassResults plain_pass(const Batch& batch, at::Device device) {
    const at::Tensor losses = runner_.forward(fields_of(batch, device), true).losses;
    PassResults results = forward_results(losses);
    const auto note = [&](const Indices& ready) { add_gradients(results, ready); };
    note(runner_.backward(losses, batch.global_size, note));
    return results;
  }

  PassResults replayed_pass(const Batch& batch, at::Device device) {
    // Otherwise a gradient that the graphs fail to write would still be the plain pass's.
    for (std::size_t index = 0; index < runner_.contents().trained.size(); ++index) {
      if (runner_.gradient(index).defined()) runner_.gradient(index).fill_(NAN);
    }
    PassResults results =
        forward_results(replay_forward(recordings_.at(key_of(batch)), fields_of(batch, device)).losses);
    backward(batch, [&](const Indices& ready) { add_gradients(results, ready); });
    return results;
  }

  [[nodiscard]] PassResults forward_results(const at::Tensor& losses) const {
    PassResults results;
    results.forward.emplace_back("the losses", losses.detach());
    for (const auto& [name, buffer] : runner_.contents().buffers)
      results.forward.emplace_back("the buffer " + name, buffer);
    return results;
  }

  void add_gradients(PassResults& results, const Indices& ready) const {
    for (const std::size_t index : ready)
      results.gradients.emplace_back("the gradient of " + runner_.contents().trained[index].first,
                                     runner_.gradient(index));
  }

  Device& device_;
  ModuleRunner& runner_;
  MakeGraphs make_graphs_;
  bool given_up_ = false;
  /// Null until there is a capture.
  std::unique_ptr<Graphs> graphs_;
  std::map<Key, Recording> recordings_;
};

}  // namespace ringside::torch::detail
