#pragma once

#include <chrono>
#include <exception>
#include <functional>
#include <memory>
#include <string>

#include <ringside/communicator.hpp>
#include <ringside/device.hpp>
#include <ringside/loader.hpp>
#include <ringside/log.hpp>
#include <ringside/report.hpp>

namespace ringside {

namespace detail {
struct Embedding;
struct Rank;
}  // namespace detail

enum class DeviceChoice {
  /// What RINGSIDE_DEVICE says; else a GPU if the host has one and a driver; else the CPU.
  kAuto,
  kCpu,
  kCuda
};

struct ContextOptions {
  DeviceChoice device = DeviceChoice::kAuto;
  /// The longest that a rank waits for another, or for a batch. After that, every rank's process ends with status 1.
  std::chrono::duration<double> timeout = std::chrono::minutes(10);
  /// The most cores that a rank takes. 0 shares out all the cores of a NUMA node among its ranks.
  int cores_per_rank = 0;
  RingMode rings = RingMode::kPlanned;
  /// Reads back the rings that NCCL built, and warns if they are not the plan's. It takes over NCCL's debug log.
  bool check_rings = false;
  /// A description of the cluster's switches, by which the ring orders hosts. Only rank 0 reads it. Without it or
  /// RINGSIDE_FABRIC, a job under Slurm goes by Slurm's own topology.
  std::string fabric{};
  /// Empty ones stand for the defaults.
  LogSink log{};
  ExitHook on_exit{};
};

/// One rank of a job: bound to its cores and memory, in touch with the other ranks, and with its device open.
/// A `Session` owns it. It must outlive every loader and trainer made from it. Use it from the session's thread.
class Context {
 public:
  [[nodiscard]] int rank() const;
  [[nodiscard]] int world_size() const;
  [[nodiscard]] Shard shard() const { return {rank(), world_size()}; }
  [[nodiscard]] Device& device() const;
  /// On the CPU, the ring connects in the program's first collective call, which therefore waits for all ranks.
  [[nodiscard]] Communicator& communicator() const;
  /// Sends the report as text to the log sink on rank 0, and does nothing on the others.
  void print(const Report& report) const;

 private:
  friend struct detail::Rank;
  explicit Context(detail::Rank& rank) : rank_(&rank) {}

  detail::Rank* rank_;
};

/// This process's part in a job, for a program that keeps its own `main`. `run` is the shorter way.
///
/// Every rank makes one, before it starts any thread, and ends it with `close` or `fail`. Whichever call meets a
/// failure on any rank has it logged once, ends the session, and throws `JobFailed` on all ranks.
class Session {
 public:
  /// Binds this process, meets the other ranks (through MPI, under a launcher), and opens the device. Collective.
  explicit Session(const ContextOptions& options = {});
  Session(const ContextOptions& options, const detail::Embedding& embedding);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  /// Ends a session that is still open. If an exception is on its way up, the job fails. Otherwise it is closed, and
  /// since a destructor cannot throw, a failure then goes to the exit hook.
  ~Session();

  /// Throws once the session has ended.
  [[nodiscard]] Context& context() const;
  /// Waits for the other ranks, and disconnects. Destroy all loaders and trainers first. Collective.
  void close();
  /// Ends the job on all ranks because of this rank's exception. Loaders and trainers must be gone by then too.
  [[noreturn]] void fail(const std::exception_ptr& error);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

/// Makes a `Session`, calls `body`, and returns the exit status for `main`. Call it once, before starting any thread.
///
/// An exception from any rank is printed once, and ends all ranks: with status 2 for an `InputError`, else 1.
/// It calls the exit hook after a timeout, after a GPU's failure, and when the other ranks are too busy to take the
/// news, since cleaning up might then never finish.
int run(int argc, char** argv, const std::function<void(Context&)>& body, const ContextOptions& options = {});

}  // namespace ringside
