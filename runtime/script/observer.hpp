#pragma once

#include <atomic>
#include <functional>
#include <mutex>

#include "runtime/report/cpu_meter.hpp"
#include "runtime/report/gpu_meter.hpp"
#include "runtime/script/hang.hpp"
#include "runtime/script/summary.hpp"
#include "runtime/session/binding.hpp"
#include "runtime/session/watchdog/watchdog.hpp"

namespace ringside::script {

/// What only a script's interpreter can do. Another thread than the script's calls both.
struct Interpreter {
  session::StackReader read_stack{};
  /// Has `Observer::note_progress` called if the script soon turns out to be running a model. It does not block.
  std::function<void()> look_for_progress{};
};

/// All that one rank knows of its own script. The script's thread tells it, and a `Watch` asks it from another.
class Observer {
 public:
  /// Call it on the script's thread. The rank must outlive it.
  Observer(const session::BoundRank& rank, Interpreter interpreter, std::size_t spans);

  /// The script's thread has got to a mark. On a GPU, the moment is recorded later, once the device has.
  void reach(Mark mark);
  /// Returns `Recorder::needs_forward`.
  bool record(const Moment& moment);
  /// Any thread may call it.
  void note_progress() { progress_ = true; }
  void note(bool Sightings::*sighting);
  void note_loader(int workers, bool pinned);
  void note_warning(const std::string& warning);
  void note_parameters(std::size_t count);
  /// The script trains on this GPU.
  void note_gpu(const std::string& name, const std::optional<std::string>& pci_address);
  void note_peak_device_bytes(std::uint64_t bytes);

  /// Whether the script has made progress since the last call. After `idle`, a share of the timeout, it looks harder.
  [[nodiscard]] bool has_progressed(double idle);
  /// Starts the meters once warm-up is over.
  void tend_meters();
  [[nodiscard]] Position position(bool ended) const;
  [[nodiscard]] Figures figures(double clock_offset) const;

 private:
  /// Call it with the lock.
  [[nodiscard]] const Recorder& recorder() const { return by_passes_ ? *by_passes_ : recorder_; }
  [[nodiscard]] report::CpuCounters read_counters() const;
  [[nodiscard]] bool has_moved_files();
  [[nodiscard]] bool has_busy_children();

  const session::BoundRank& rank_;
  Interpreter interpreter_;
  int thread_;
  std::atomic<bool> progress_ = false;
  std::optional<report::CpuCounters> counters_at_start_;
  std::uint64_t bytes_moved_ = 0;
  std::optional<double> childrens_seconds_;

  /// It guards what follows.
  mutable std::mutex mutex_;
  Recorder recorder_;
  /// It takes each backward pass for a step, and serves until an optimizer shows itself.
  std::optional<Recorder> by_passes_;
  std::optional<Mark> last_mark_;
  std::uint64_t calls_ = 0;
  bool has_trained_ = false;
  /// The optimizer's steps that the host has queued and the device has not finished.
  std::uint64_t steps_ahead_ = 0;
  /// Those that the notes set.
  Figures noted_;
  std::optional<report::GpuMeter> gpu_meter_;
};

}  // namespace ringside::script
