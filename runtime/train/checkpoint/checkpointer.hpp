#pragma once

#include <atomic>
#include <future>
#include <optional>
#include <string>
#include <vector>

#include <ringside/trainer.hpp>

#include "pipeline/loader/batch_info.hpp"
#include "platform/base/json.hpp"
#include "platform/device/kernels/update.hpp"
#include "runtime/session/rank.hpp"
#include "runtime/session/watchdog/signal_trap.hpp"
#include "runtime/train/checkpoint/store.hpp"
#include "runtime/train/optimizer_step.hpp"
#include "runtime/train/parameters.hpp"

namespace ringside::train {

/// What a checkpoint holds of a trainer's device memory.
struct SavedTensors {
  std::vector<NamedTensor> weights{};
  std::vector<NamedTensor> optimizer{};
  const kernels::StepScalars* scalars = nullptr;
  /// One for each of the first `parameters` weights, which are the trained ones.
  const std::uint64_t* steps_missed = nullptr;
  std::size_t parameters = 0;
  /// The model keeps state besides its parameters.
  bool has_state = false;
  /// As in its `WeightScheme`, so that a checkpoint can serve as weights.
  std::map<std::string, std::string> companions{};
};

/// Gives the tensors the names that they are stored under.
SavedTensors saved_tensors(Model& model, const Parameters& parameters, const OptimizerStep& optimizer);

struct SavedProgress {
  std::uint64_t step = 0;
  /// The loader's.
  std::uint64_t position = 0;
  std::size_t last_batch = 0;
  /// As `OptimizerStep::rate_ranks`.
  int rate_ranks = 1;
};

struct Restored {
  SavedProgress progress{};
  /// What the last step's sum of losses is divided by.
  double last_weight = 0;
  std::vector<std::uint64_t> steps_missed{};
  /// False if training seemed to be diverging when it was saved.
  bool healthy = true;
  /// The members of its state that `ValidationHistory` reads.
  nlohmann::json validation{};
};

/// Saves and restores a trainer. Rank 0 copies the state aside in stream order, and writes it on another thread.
class Checkpointer {
 public:
  /// A checkpoint of other data than this loader's is refused, and one with other `settings` gets a warning for each.
  Checkpointer(detail::Rank& rank, const CheckpointOptions& options, SavedTensors tensors,
               const detail::BatchInfo& data, nlohmann::json settings, Metrics model_settings);
  Checkpointer(const Checkpointer&) = delete;
  Checkpointer& operator=(const Checkpointer&) = delete;
  ~Checkpointer();

  [[nodiscard]] std::string folder() const { return options_.folder; }
  /// Collective.
  std::optional<Restored> restore();
  /// Blocks only if a save is due by steps, while the last is still being written. Returns whether it began one.
  bool save_if_due(const SavedProgress& progress);
  /// Collective, and blocks.
  void save_now(const SavedProgress& progress);
  /// Adds members to the state of every later checkpoint.
  void note(const nlohmann::json& members) { notes_.update(members); }
  /// Follows the note of a validation. A checkpoint that this step already has gets the note too. Otherwise one is
  /// begun, if these weights are the best.
  void save_validated(const SavedProgress& progress, bool is_best);
  /// Only for rank 0. It waits for the save that is under way, and throws if that step's is missing or damaged.
  [[nodiscard]] CheckpointStore::Loaded open(std::uint64_t step);

  /// The processor time of writing the saves that `save_if_due` began.
  [[nodiscard]] double background_cpu_seconds() const { return background_cpu_seconds_; }

  /// Whether this rank has caught a signal, or has failed to save.
  [[nodiscard]] bool stop_requested();
  /// Throws on every rank if a save has failed. Otherwise says who caught which signal, if any did. Collective.
  std::string share_stop_requests();
  void forget_signal();

 private:
  struct File {
    const char* name;
    std::vector<NamedTensor> tensors;
    std::string header{};
    Buffer snapshot{};
  };

  nlohmann::json load(std::vector<std::string>& warnings);
  /// What only the copy of the device's state can tell. Runs on the writing thread.
  [[nodiscard]] nlohmann::json read_snapshot() const;
  bool start(const SavedProgress& progress, bool in_background);
  /// Whether no write is under way.
  bool reap(bool wait);

  detail::Rank& rank_;
  CheckpointOptions options_;
  std::array<File, 2> files_;
  const kernels::StepScalars* scalars_;
  const std::uint64_t* steps_missed_;
  std::size_t parameters_;
  bool has_state_;
  std::map<std::string, std::string> companions_;
  /// A pinned copy of the scalars, and then of the steps missed.
  Buffer scalars_copy_;
  nlohmann::json data_;
  nlohmann::json settings_;
  Metrics model_settings_;
  nlohmann::json notes_ = nlohmann::json::object();
  session::SignalTrap trap_;
  std::optional<CheckpointStore> store_;
  std::optional<std::uint64_t> saved_step_;
  base::Clock::time_point saved_at_ = base::Clock::now();
  std::string failure_;
  std::atomic<double> background_cpu_seconds_ = 0;
  std::future<void> writing_;
};

}  // namespace ringside::train
