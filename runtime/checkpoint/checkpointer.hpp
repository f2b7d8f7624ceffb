#pragma once

#include <nlohmann/json.hpp>

#include <future>
#include <optional>
#include <string>
#include <vector>

#include <ringside/trainer.hpp>

#include "pipeline/delivery.hpp"
#include "platform/device/update.hpp"
#include "runtime/checkpoint/store.hpp"
#include "runtime/job.hpp"
#include "runtime/signal_trap.hpp"

namespace ringside {

/// On the device.
struct SavedTensors {
  std::vector<NamedTensor> weights{};
  std::vector<NamedTensor> optimizer{};
  const kernels::Ledger* ledger = nullptr;
  /// One for each of the first `parameters` weights, which are the trained ones.
  const std::uint64_t* steps_missed = nullptr;
  std::size_t parameters = 0;
};

struct SavedProgress {
  std::uint64_t step = 0;
  /// The loader's.
  std::uint64_t position = 0;
  std::size_t last_batch = 0;
  /// As `Updater::rate_ranks`.
  int rate_ranks = 1;
};

struct Restored {
  SavedProgress progress{};
  /// What the last step's sum of losses is divided by.
  double last_weight = 0;
  std::vector<std::uint64_t> steps_missed{};
  /// False if training seemed to be diverging when it was saved.
  bool healthy = true;
};

/// Saves and restores a trainer. Rank 0 copies the state aside in stream order, and writes it on another thread.
class Checkpointer {
 public:
  /// A checkpoint of other data than this loader's is refused, and one with other `settings` gets a warning for each.
  Checkpointer(detail::Job& job, const CheckpointOptions& options, SavedTensors tensors, const detail::Delivery& data,
               nlohmann::json settings);
  Checkpointer(const Checkpointer&) = delete;
  Checkpointer& operator=(const Checkpointer&) = delete;
  ~Checkpointer();

  [[nodiscard]] std::string folder() const { return options_.folder; }
  /// Collective.
  std::optional<Restored> restore();
  /// Blocks only if a save is due by steps, while the last is still being written.
  void save_if_due(const SavedProgress& progress);
  /// Collective, and blocks.
  void save_now(const SavedProgress& progress);

  /// Whether this rank has caught a signal, or has failed to save.
  [[nodiscard]] bool has_news();
  /// Throws on every rank if a save has failed. Otherwise says who caught which signal, if any did. Collective.
  std::string share_news();
  void forget_signal();

 private:
  struct File {
    const char* name;
    std::vector<NamedTensor> tensors;
    std::string header{};
    Buffer snapshot{};
  };

  nlohmann::json load(std::vector<std::string>& warnings);
  void require_same_data(const std::string& name, const nlohmann::json& state) const;
  /// What only the copy of the device's state can tell. Runs on the writing thread.
  [[nodiscard]] nlohmann::json read_snapshot() const;
  void start(const SavedProgress& progress);
  /// Whether no write is under way.
  bool reap(bool wait);

  detail::Job& job_;
  CheckpointOptions options_;
  std::array<File, 2> files_;
  const kernels::Ledger* ledger_;
  const std::uint64_t* steps_missed_;
  std::size_t parameters_;
  /// Of those two, in that order.
  Buffer scalars_;
  nlohmann::json data_;
  nlohmann::json fingerprint_parts_;
  nlohmann::json settings_;
  SignalTrap trap_;
  std::optional<CheckpointStore> store_;
  std::optional<std::uint64_t> saved_step_;
  Clock::time_point saved_at_ = Clock::now();
  std::string failure_;
  std::future<void> writing_;
};

}  // namespace ringside
