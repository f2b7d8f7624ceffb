#pragma once

#include <nccl.h>

#include <array>
#include <atomic>
#include <future>
#include <mutex>
#include <optional>
#include <thread>

#include "collectives/control/control_plane.hpp"
#include "collectives/nccl/settings.hpp"
#include "platform/device/cuda/plugin.hpp"

namespace ringside::collectives {

/// Throws unless a call that has no communicator has succeeded.
void check_nccl(ncclResult_t result, const char* call);

/// One NCCL communicator, with a deadline on everything that it does. Only a non-blocking one may be aborted while a
/// call is under way, so a blocking call that passes its deadline ends the process.
class NcclSession final : private device::AsyncErrorSource {
 public:
  /// `position` is this rank's number in NCCL. Collective.
  NcclSession(device::GpuBackend& gpu, ControlPlane& control, int position, NcclSettings& settings);
  NcclSession(const NcclSession&) = delete;
  NcclSession& operator=(const NcclSession&) = delete;
  ~NcclSession();

  /// Makes `call(arguments..., communicator, stream)`, and returns once its work is really on the stream.
  template <class Call, class... Arguments>
  void launch(const char* operation, Stream& stream, const char* function, Call call, Arguments... arguments) {
    auto* native = static_cast<cudaStream_t>(stream.native_handle());
    const Event reached = gpu_.record_untimed(stream);
    const std::lock_guard lock(mutex_);
    poll();
    for (const base::Backoff backoff; queued_ - finished_ == pending_.size(); poll()) backoff.pause();
    perform(operation, function, [&] { return call(arguments..., communicator_, native); });
    // An event recorded any sooner would come before the kernel.
    pending_[queued_++ % pending_.size()] = {reached, gpu_.record_untimed(stream), {operation, control_.step()}};
  }

  /// Gives up on the communicator and the GPU.
  void abandon(const std::exception_ptr& error);
  void check() override;

 private:
  /// What a failure is blamed on.
  struct Work {
    [[nodiscard]] std::string describe() const;

    const char* name = "a collective";
    /// The step that queued it, which is often not the one that the host has reached. 0 if there is none.
    std::uint64_t step = 0;
  };

  struct Pending {
    Event reached;
    Event finished;
    Work work;
  };

  /// Makes a call, and waits until it has really succeeded. A collective's `function` may only be the first to see an
  /// earlier one's error.
  template <class Call>
  void perform(const char* operation, const char* function, Call call) {
    ++calls_;
    calling_ = operation;
    const ncclResult_t returned = call();
    calling_ = nullptr;
    const Work work{operation, function != nullptr ? control_.step() : 0};
    const ncclResult_t result = await_result(returned, work);
    if (result != ncclSuccess) fail_in_nccl(result, work, function);
  }

  void monitor();
  void check_blocked_call();
  void stop_monitor();
  void poll();
  void retire_finished();
  Pending& oldest() { return pending_[finished_ % pending_.size()]; }
  [[nodiscard]] bool oldest_is_running() { return finished_ < queued_ && gpu_.reached(oldest().reached); }
  ncclResult_t await_result(ncclResult_t result, const Work& work);
  void pass_on_log();
  std::string raise_alarm(const Work& work);
  [[noreturn]] void fail_in_nccl(ncclResult_t result, const Work& work, const char* function);
  [[noreturn]] void fail(const std::string& message);
  std::optional<ncclResult_t> end_within(base::Seconds patience, ncclResult_t (*end)(ncclComm_t));
  void abort(const std::exception_ptr& error);
  void close();

  device::GpuBackend& gpu_;
  ControlPlane& control_;
  NcclSettings& settings_;

  // NCCL allows one thread at a time in a communicator, even to ask for its state.
  std::mutex mutex_;
  ncclComm_t communicator_ = nullptr;
  std::array<Pending, 1024> pending_;
  std::size_t queued_ = 0;
  std::size_t finished_ = 0;
  Work last_finished_;
  std::optional<base::Stopwatch> running_;
  std::string failure_ = "the GPU has failed";

  // The monitor thread reads these while another thread holds the mutex.
  std::atomic<bool> abort_hung_ = false;
  std::atomic<const char*> calling_ = nullptr;
  std::atomic<std::uint64_t> calls_ = 0;

  // The monitor thread's own: the call that it last found under way, and for how long.
  std::uint64_t watched_call_ = 0;
  base::Stopwatch in_call_;

  std::promise<void> stop_;
  std::future<void> stopped_ = stop_.get_future();
  std::thread monitor_;
};

}  // namespace ringside::collectives
