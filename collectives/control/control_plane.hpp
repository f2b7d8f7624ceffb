#pragma once

#include <nlohmann/json_fwd.hpp>

#include <atomic>
#include <exception>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <ringside/error.hpp>

#include "collectives/control/link.hpp"
#include "platform/base/clock.hpp"

namespace ringside::collectives {

/// An error that every rank knows about, so that one message and one exit status serve for all.
class SharedFailure : public Error {
 public:
  SharedFailure(const std::string& message, int status) : Error(message), status_(status) {}
  [[nodiscard]] int status() const { return status_; }

 private:
  int status_;
};

/// How the ranks of a job talk to each other: to agree on things, to share a failure, and to tell whether one is stuck.
/// A form of it, such as MPI, supplies `all_gather`, the links that carry the CPU's gradients between hosts, and posts.
class ControlPlane {
 public:
  virtual ~ControlPlane() = default;

  /// What its links run over.
  [[nodiscard]] virtual const char* name() const { return "MPI"; }
  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return static_cast<int>(hosts_.size()); }
  [[nodiscard]] const std::string& host(int rank) const { return hosts_.at(rank); }
  /// "rank 1 on a2".
  [[nodiscard]] std::string describe(int rank) const;
  /// "rank 1 on a2 and 3 more", for four ranks of which that is the first.
  [[nodiscard]] std::string describe_some(int first, std::size_t count) const;
  /// "rank 1 on a2, rank 2 on b1". It names eight at most, and counts the rest.
  [[nodiscard]] std::string describe_each(const std::vector<int>& ranks) const;
  /// How long any wait for another rank may last. A wait reads it as it goes, since it is 0 after `cancel_waits`.
  [[nodiscard]] base::Seconds timeout() const { return cancelled_ ? base::Seconds(0) : timeout_; }
  /// Has every wait give up, now and later, because the job is over. Any thread may call it.
  void cancel_waits() { cancelled_ = true; }
  [[nodiscard]] bool is_cancelled() const { return cancelled_; }

  /// Gives every rank every rank's value. Collective, and blocks. `phase` says what for: ranks that are not in the
  /// same one are told so. Throws `SharedFailure` if a rank has failed instead.
  std::vector<nlohmann::json> exchange(const std::string& phase, const nlohmann::json& value);
  /// Takes this rank's place in the others' next exchange, to end it with this error. Throws `SharedFailure`, or some
  /// other error if they do not get there within `patience`.
  [[noreturn]] void share_failure(const std::string& message, int status, base::Seconds patience);

  /// Once a rank has shared a failure, this throws it again, and so does every exchange. The program may have lost it.
  void rethrow_shared_failure() const {
    if (shared_failure_) std::rethrow_exception(shared_failure_);
  }

  /// A pair of links, from `previous` and to `next`. Collective. Either is null if its rank is negative.
  struct Links {
    std::unique_ptr<Receiver> in;
    std::unique_ptr<Sender> out;
  };
  [[nodiscard]] virtual Links connect(int previous, int next) = 0;
  /// Short messages between watchdogs, which any thread may send or take while the others are stuck. Neither blocks.
  virtual void post(int /*to*/, const std::string& /*message*/) {}
  virtual std::optional<std::string> take_post() { return std::nullopt; }
  /// Whether `take_post` has found that a rank's process has gone. Not every form can tell.
  [[nodiscard]] virtual bool has_left(int /*rank*/) { return false; }

  /// What watches over the job. It must outlive the control plane's use.
  class Supervisor {
   public:
    /// Hears of a wait that has passed its deadline, and returns true while it is working on ending the job.
    virtual bool raise_alarm(const std::string& message) = 0;
    /// Ends the job now, without asking the other ranks. Returns only if the program's `ExitHook` does.
    virtual void end_job(const std::string& message) = 0;
    /// The step that this rank is in, for messages. It is 0 outside training.
    [[nodiscard]] virtual std::uint64_t step() const = 0;

   protected:
    ~Supervisor() = default;
  };

  void set_supervisor(Supervisor& supervisor) { supervisor_ = &supervisor; }
  /// These three go to the supervisor, if there is one.
  // NOLINTNEXTLINE(*-nodiscard): a caller that fails by itself need not know.
  bool raise_alarm(const std::string& message) const {
    return supervisor_ != nullptr && supervisor_->raise_alarm(message);
  }
  void end_job(const std::string& message) const;
  [[nodiscard]] std::uint64_t step() const { return supervisor_ != nullptr ? supervisor_->step() : 0; }
  /// Raises the alarm, and then waits for the end or throws.
  [[noreturn]] void give_up(const std::string& message) const;

  /// While one exists, this rank counts as waiting for the others.
  class Waiting {
   public:
    explicit Waiting(const ControlPlane& control) : count_(control.waiting_) { ++count_; }
    Waiting(const Waiting&) = delete;
    Waiting& operator=(const Waiting&) = delete;
    ~Waiting() { --count_; }

   private:
    std::atomic<int>& count_;
  };
  [[nodiscard]] bool waiting() const { return waiting_ > 0; }

  /// MPI's own blocking sum, for benchmarks to compare with.
  virtual void library_all_reduce(float* /*data*/, std::size_t /*count*/) {}
  /// Ends the control plane in good order. Collective.
  virtual void close() {}

 protected:
  /// Only rank 0 can tell who is missing, so the others give it time to say so.
  static constexpr base::Seconds kLeadersGrace{1};

  ControlPlane(int rank, int size, base::Seconds timeout) : rank_(rank), hosts_(size), timeout_(timeout) {}

  /// Learns every rank's host. The last step of a constructor.
  void introduce(const std::string& own_host);
  /// Every rank's bytes, in rank order. After `patience`, throws an error that names `phase` and who is missing.
  virtual std::vector<std::string> all_gather(const std::string& bytes, const std::string& phase,
                                              base::Seconds patience) = 0;

 private:
  /// An envelope holds a rank's phase and value, or its error. Throws `SharedFailure` if any holds an error.
  std::vector<nlohmann::json> gather_envelopes(const nlohmann::json& envelope, const std::string& phase,
                                               base::Seconds patience);

  int rank_;
  std::vector<std::string> hosts_;
  base::Seconds timeout_;
  std::atomic<bool> cancelled_ = false;
  std::exception_ptr shared_failure_;
  Supervisor* supervisor_ = nullptr;
  mutable std::atomic<int> waiting_ = 0;
};

/// The process IDs of the other ranks that this one can see, on its host and in its namespace, by rank. Collective.
std::map<int, int> local_processes(ControlPlane& control);

/// A control plane for one rank, which needs no MPI.
std::unique_ptr<ControlPlane> make_solo_control_plane();

}  // namespace ringside::collectives
