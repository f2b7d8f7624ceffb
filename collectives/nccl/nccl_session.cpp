#include "collectives/nccl/nccl_session.hpp"

#include <fmt/core.h>

#include <filesystem>

#include "platform/base/json.hpp"

namespace ringside::collectives {
namespace {

constexpr base::Seconds kAbortPatience{3};
constexpr base::Seconds kMonitorInterval{0.1};

template <class Value>
bool ready_within(const std::future<Value>& future, base::Seconds patience) {
  for (const base::Stopwatch waiting; future.wait_for(kMonitorInterval) != std::future_status::ready;) {
    if (waiting.elapsed() > patience) return false;
  }
  return true;
}

/// Rank 0's identifier for a new communicator.
ncclUniqueId shared_identifier(ControlPlane& control) {
  ncclUniqueId id{};
  if (control.rank() == 0) check_nccl(ncclGetUniqueId(&id), "ncclGetUniqueId");
  const std::string bytes(id.internal, control.rank() == 0 ? sizeof id.internal : 0);
  control.exchange("starting NCCL", bytes).front().get<std::string>().copy(id.internal, sizeof id.internal);
  return id;
}

/// NCCL's last error message may be about a later effect of a full /dev/shm, so this looks at the room there too.
bool lacks_shared_memory(ncclResult_t result, const std::string& detail) {
  constexpr std::uintmax_t kPoolBytes = std::uintmax_t{32} << 20U;
  std::error_code ignored;
  return result == ncclSystemError && (detail.find("creating shared memory segment /dev/shm/") != std::string::npos ||
                                       std::filesystem::space("/dev/shm", ignored).available < kPoolBytes);
}

/// What to do about the failures that come from how a job was started.
std::string remedy_for(ncclResult_t result, const std::string& detail) {
  if (lacks_shared_memory(result, detail)) {
    return ". /dev/shm is too small: NCCL needs 32 MiB or more there for each rank. Give Docker --shm-size=1g, or "
           "mount an emptyDir with medium: Memory there in Kubernetes";
  }
  if (result == ncclUnhandledCudaError && detail.find("invalid device ordinal") != std::string::npos) {
    return ". The ranks of a host must be able to open each other's GPUs: under Slurm use --gpus-per-node, or add "
           "--gres-flags=allow-task-sharing";
  }
  return "";
}

}  // namespace

void check_nccl(ncclResult_t result, const char* call) {
  if (result != ncclSuccess) throw Error(fmt::format("{} failed: {}", call, ncclGetErrorString(result)));
}

std::string NcclSession::Work::describe() const { return step == 0 ? name : fmt::format("step {}: {}", step, name); }

NcclSession::NcclSession(device::GpuBackend& gpu, ControlPlane& control, int position, NcclSettings& settings)
    : gpu_(gpu), control_(control), settings_(settings), monitor_([this] { monitor(); }) {
  try {
    const std::lock_guard lock(mutex_);
    gpu_.select();
    const ncclUniqueId id = shared_identifier(control);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = settings.blocking ? 1 : 0;
    perform("ncclCommInitRankConfig", nullptr,
            [&] { return ncclCommInitRankConfig(&communicator_, control.size(), id, position, &config); });
  } catch (...) {
    stop_monitor();
    throw;
  }
  gpu_.watch(*this);
}

NcclSession::~NcclSession() {
  gpu_.unwatch(*this);
  try {
    close();
  } catch (...) {
    abandon(std::current_exception());  // The device keeps the error.
  }
  stop_monitor();
}

void NcclSession::abandon(const std::exception_ptr& error) {
  const std::lock_guard lock(mutex_);
  abort(error);
}

void NcclSession::check() {
  const std::lock_guard lock(mutex_);
  poll();
}

/// Polls on a thread of its own, since the program's threads can be stuck inside the driver, behind a collective, where
/// they check nothing.
void NcclSession::monitor() {
  try {
    while (stopped_.wait_for(kMonitorInterval) != std::future_status::ready) {
      pass_on_log();
      const std::unique_lock lock(mutex_, std::try_to_lock);
      if (lock.owns_lock()) {
        poll();
      } else {
        check_blocked_call();
      }
    }
  } catch (...) {
    abandon(std::current_exception());
  }
  // An abort frees stuck threads. If it has hung, and they do not stop this one soon, only an exit can end the job.
  if (abort_hung_ && !ready_within(stopped_, 2 * kAbortPatience))
    control_.end_job(failure_ + "; NCCL's abort has hung too");
}

/// Ends the job if another thread has been inside one call of NCCL's for longer than the deadline.
void NcclSession::check_blocked_call() {
  const char* operation = calling_;
  if (operation == nullptr) return;
  const std::uint64_t call = calls_;
  if (call != watched_call_) in_call_ = {};
  watched_call_ = call;
  if (in_call_.elapsed() <= control_.timeout()) return;
  const std::string message = raise_alarm({operation, control_.step()});
  // This gives the watchdog time to find the rank that is at fault, and to end the process itself.
  std::this_thread::sleep_for(2 * kAbortPatience);
  control_.end_job(message);
}

void NcclSession::stop_monitor() {
  stop_.set_value();
  monitor_.join();
  pass_on_log();
}

/// Looks for an asynchronous error, and runs the clock on the oldest collective once its stream has reached it.
void NcclSession::poll() {
  gpu_.select();
  if (communicator_ == nullptr) return;
  retire_finished();
  // After the events, so that a collective that has failed and yet completed is never taken for a success.
  const ncclResult_t state = await_result(ncclInProgress, last_finished_);
  if (state != ncclSuccess) {
    // NCCL does not say whose error it is. The stream had got to that collective before the error was set.
    retire_finished();
    fail_in_nccl(state, oldest_is_running() ? oldest().work : last_finished_, nullptr);
  }
  if (!oldest_is_running()) return;
  if (!running_) running_.emplace();
  if (running_->elapsed() > control_.timeout()) fail(raise_alarm(oldest().work));
}

void NcclSession::retire_finished() {
  for (; finished_ < queued_ && gpu_.reached(oldest().finished); ++finished_) {
    last_finished_ = oldest().work;
    oldest() = {};
    running_.reset();
  }
}

/// Waits for the outcome of a call that returned `result`, which may say that it is still in progress.
ncclResult_t NcclSession::await_result(ncclResult_t result, const Work& work) {
  for (const base::Backoff backoff; result == ncclInProgress;) {
    const ncclResult_t query = ncclCommGetAsyncError(communicator_, &result);
    if (query != ncclSuccess) fail(fmt::format("ncclCommGetAsyncError failed: {}", ncclGetErrorString(query)));
    if (result != ncclInProgress) break;
    if (backoff.waited() > control_.timeout()) fail(raise_alarm(work));
    backoff.pause();
  }
  return result;
}

void NcclSession::pass_on_log() {
  if (settings_.log) settings_.log->pass_on();
}

/// Tells the watchdog that this is overdue, and returns the message.
std::string NcclSession::raise_alarm(const Work& work) {
  pass_on_log();
  std::string message = fmt::format("{} has not finished after {:g} s", work.describe(), control_.timeout().count());
  control_.raise_alarm(message);
  return message;
}

void NcclSession::fail_in_nccl(ncclResult_t result, const Work& work, const char* function) {
  const std::string detail = ncclGetLastError(communicator_);
  fail(fmt::format("{} failed in NCCL: {}{}{}{}", work.describe(), ncclGetErrorString(result),
                   detail.empty() ? "" : " (" + detail + ")",
                   function == nullptr ? "" : fmt::format("; seen by {}", function), remedy_for(result, detail)));
}

void NcclSession::fail(const std::string& message) {
  pass_on_log();
  failure_ = message;
  abort(std::make_exception_ptr(Error(message)));
  throw Error(message);
}

/// Destroys or aborts the communicator, on a thread of its own since that may never return. Empty if it has not
/// returned in time. Whatever comes of it, nothing more can be done with the communicator.
std::optional<ncclResult_t> NcclSession::end_within(base::Seconds patience, ncclResult_t (*end)(ncclComm_t)) {
  std::packaged_task<ncclResult_t()> task(
      [end, communicator = std::exchange(communicator_, nullptr), select_gpu = gpu_.selector()] {
        // NCCL ends by setting the thread's device again, and a new thread's is GPU 0. That would make a context there.
        select_gpu();
        return end(communicator);
      });
  std::future<ncclResult_t> result = task.get_future();
  std::thread thread(std::move(task));
  if (!ready_within(result, patience)) {
    thread.detach();
    return std::nullopt;
  }
  thread.join();
  return result.get();
}

void NcclSession::abort(const std::exception_ptr& error) {
  gpu_.fail(error);  // First, since aborting lets the streams run on over garbage.
  if (communicator_ != nullptr) abort_hung_ = !end_within(kAbortPatience, ncclCommAbort);
}

void NcclSession::close() {
  const std::lock_guard lock(mutex_);
  if (communicator_ == nullptr) return;
  poll();
  for (const base::Backoff backoff; finished_ < queued_; poll()) backoff.pause();
  perform("ncclCommFinalize", nullptr, [&] { return ncclCommFinalize(communicator_); });
  const auto result = end_within(control_.timeout(), ncclCommDestroy);
  if (!result) fail(raise_alarm({"ncclCommDestroy"}));
  check_nccl(*result, "ncclCommDestroy");
}

}  // namespace ringside::collectives
