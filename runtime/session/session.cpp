#include <fmt/core.h>

#include <optional>

#include <ringside/context.hpp>

#include "collectives/control/mpi/plugin.hpp"
#include "platform/base/json.hpp"
#include "platform/device/backend.hpp"
#include "platform/storage/remote/bucket.hpp"
#include "runtime/launcher/failure.hpp"
#include "runtime/launcher/loopback.hpp"
#include "runtime/session/device_choice.hpp"
#include "runtime/session/embedding.hpp"
#include "runtime/session/rank.hpp"
#include "runtime/session/watchdog/watchdog.hpp"

namespace ringside {

using collectives::SharedFailure;

class [[gnu::visibility("hidden")]] Session::Impl {
 public:
  explicit Impl(const ContextOptions& options) : options_(options), log_(options.log, options.on_exit) {}

  void start(const detail::Embedding& embedding) {
    environment_ = embedding.bound ? embedding.bound->environment : launcher::read_environment();
    if (environment_.has_mpi || embedding.store) launcher::set_variables(launcher::loopback_settings(environment_));
    // Binding comes before MPI starts its threads. A fault in it is held back, so that the ranks can report it
    // together.
    std::exception_ptr fault;
    try {
      bind(embedding);
    } catch (const Error&) {
      fault = std::current_exception();
    }
    watchdog_.emplace(activity_, log_, options_.timeout, environment_.rank, embedding.read_stack);
    meet_other_ranks(embedding);
    if (fault) std::rethrow_exception(fault);
    open_device();
    activity_->enter(session::kProgram);
  }

  void close() {
    if (const auto verdict = watchdog_->verdict()) throw Error(verdict->message);
    control_->exchange("the end of the program", {});
    if (!rank_->failure_at_close.empty()) throw SharedFailure(rank_->failure_at_close, 1);
    watchdog_->withdraw();
    rank_.reset();
    backend_->throw_if_failed();
    control_->close();
  }

  /// Has the error logged once for the whole job, leaves the job, and returns what the job has failed by.
  launcher::Failure fail(const std::exception_ptr& error) {
    launcher::Failure own = launcher::failure_of(error);
    if (!control_) {
      launcher::report_before_mpi(own, environment_.rank, log_);
      return own;
    }
    try {
      share(error);
    } catch (const SharedFailure& shared) {
      if (control_->rank() == 0) log_.error(shared.what());
      wait_until_logged(shared);
      leave(error, shared.status(), true);
      return {shared.what(), shared.status()};
    } catch (const Error&) {
      const std::optional<launcher::Failure> verdict = watchdog_->verdict();
      own.message = fmt::format("{}: {}", control_->describe(control_->rank()), own.message);
      if (!verdict) log_.error(own.message);
      leave(error, own.status, false);
      return verdict.value_or(own);
    }
  }

  [[nodiscard]] Context& context() { return rank_->context; }
  [[nodiscard]] const base::Log& log() const { return log_; }
  [[nodiscard]] bool is_unwinding() const { return std::uncaught_exceptions() > exceptions_; }

 private:
  /// How long a failed rank waits for the others to take the news, before it reports the failure itself.
  static constexpr base::Seconds kFailurePatience{3};

  void bind(const detail::Embedding& embedding) {
    if (!(options_.timeout.count() > 0) || options_.cores_per_rank < 0) {
      options_.timeout = ContextOptions{}.timeout;
      throw InputError("the timeout must be positive, and the cores per rank must not be negative");
    }
    storage::set_storage_timeout(options_.timeout);
    overrides_ = base::Overrides::current();
    options_.rings = overrides_.rings.value_or(options_.rings);
    using session::GpuChoice;
    const GpuChoice gpus = options_.rings == RingMode::kRankOrder ? GpuChoice::kByLocalRank : GpuChoice::kBestConnected;
    bound_ = embedding.bound ? *embedding.bound
                             : session::bind_process(environment_, options_.device, options_.cores_per_rank, gpus);
  }

  [[nodiscard]] std::unique_ptr<collectives::ControlPlane> open_control_plane(const detail::Embedding& embedding)
      const {
    if (embedding.store) {
      return collectives::meet_through_store(
          {environment_.rank, environment_.world_size, launcher::leaders_host(environment_), options_.timeout},
          *embedding.store);
    }
    if (!environment_.has_mpi) return collectives::make_solo_control_plane();
    return collectives::kMpiPlugin.load("a job under " + environment_.launcher)(options_.timeout);
  }

  void meet_other_ranks(const detail::Embedding& embedding) {
    std::unique_ptr<collectives::ControlPlane> control = open_control_plane(embedding);
    if (control->size() < environment_.world_size) {
      control->close();
      throw InputError(fmt::format(
          "{} started {} ranks, but MPI does not connect them, so each would train alone: "
          "use Open MPI's mpirun, or srun --mpi=pmix{}",
          environment_.launcher, environment_.world_size,
          environment_.launcher == "torchrun" ? ". If RANK and its like are another job's, unset them" : ""));
    }
    control_ = std::move(control);
    watchdog_->join(*control_);
  }

  void open_device() {
    const topology::Placement& placement = bound_.chosen.placement;
    const session::DeviceDecision decision = session::decide_device(bound_.device, bound_.host, bound_.chosen);
    session::check_devices(*control_, decision, environment_.nccl_host_id);
    session::Warnings& warnings = warnings_.emplace(*control_, log_);
    std::vector<std::string> own_warnings = placement.warnings;
    if (!decision.warning.empty()) own_warnings.push_back(decision.warning);
    warnings.share(own_warnings);

    // The hosts are ordered now, though the ring connects later, so that a bad fabric file is refused before any work.
    const session::HostPlaces hosts = session::place_hosts(
        *control_, options_.fabric.empty() ? environment_.fabric_file : options_.fabric, environment_.switch_path);
    warnings.share(hosts.warnings);

    Device device =
        decision.gpu ? Device::cuda(decision.gpu->to_string(), placement.numa_node) : Device::cpu(placement.numa_node);
    backend_ = device::backend_of(device);
    control_->exchange("opening the devices", {});
    rank_.emplace(*control_, log_, warnings, activity_, detail::Rank::Site{bound_.host.machine, placement},
                  std::move(device),
                  session::RingOptions{.mode = options_.rings,
                                       .read_back = options_.check_rings,
                                       .blocking = overrides_.blocking,
                                       .host_id = decision.gpu ? environment_.nccl_host_id : "",
                                       .host_place = hosts.places[control_->rank()],
                                       .host_order = hosts.source});
    // NCCL cannot wait for a first use. It calls setenv as it starts, which could crash the threads that decode images.
    if (decision.gpu && control_->size() > 1) rank_->ring.connect();
  }

  /// Throws `SharedFailure` once every rank knows of the error, and another `Error` if they cannot be told.
  [[noreturn]] void share(const std::exception_ptr& error) {
    control_->rethrow_shared_failure();
    try {
      std::rethrow_exception(error);
    } catch (const SharedFailure&) {
      throw;
    } catch (...) {
      const launcher::Failure own = launcher::failure_of(error);
      watchdog_->note_failure(own);
      if (watchdog_->verdict()) throw Error(own.message);
      control_->share_failure(own.message, own.status, kFailurePatience);
    }
  }

  /// A launcher kills the other ranks when one exits, so none may go before rank 0 has logged the failure.
  void wait_until_logged(const SharedFailure& shared) {
    try {
      control_->share_failure(shared.what(), shared.status(), control_->timeout());
    } catch (const Error&) {
      return;
    }
  }

  void leave(const std::exception_ptr& error, int status, bool with_other_ranks) {
    watchdog_->withdraw();
    if (backend_) backend_->fail(error);  // So that nothing waits for the other ranks any more.
    rank_.reset();
    try {
      if (with_other_ranks) control_->close();
    } catch (const Error& late) {
      log_.error(late.what());
    }
    // CUDA's exit handlers wait for the device, and an abort may still be stuck inside NCCL.
    if (backend_ && backend_->lost() && !watchdog_->verdict()) {
      std::fflush(nullptr);
      log_.exit(status);
    }
  }

  ContextOptions options_;
  base::Log log_;
  int exceptions_ = std::uncaught_exceptions();
  launcher::Environment environment_;
  base::Overrides overrides_;
  session::BoundRank bound_;
  std::unique_ptr<collectives::ControlPlane> control_;
  std::shared_ptr<session::Activity> activity_ = std::make_shared<session::Activity>();
  std::optional<session::Watchdog> watchdog_;
  std::optional<session::Warnings> warnings_;
  /// It outlives the rank's device, to tell of errors in closing that.
  std::shared_ptr<detail::DeviceBackend> backend_;
  std::optional<detail::Rank> rank_;
};

Session::Session(const ContextOptions& options) : Session(options, {}) {}

Session::Session(const ContextOptions& options, const detail::Embedding& embedding)
    : impl_(std::make_unique<Impl>(options)) {
  try {
    impl_->start(embedding);
  } catch (...) {
    fail(std::current_exception());
  }
}

Session::~Session() {
  if (!impl_) return;
  if (impl_->is_unwinding()) {
    impl_->fail(
        std::make_exception_ptr(Error("an exception has ended the session: pass it to Session::fail, to name it")));
    return;
  }
  const base::Log log = impl_->log();
  try {
    close();
  } catch (const JobFailed& failure) {
    log.exit(failure.status());
  }
}

Context& Session::context() const {
  if (!impl_) throw Error("the session has ended");
  return impl_->context();
}

void Session::close() {
  if (!impl_) return;
  try {
    impl_->close();
  } catch (...) {
    fail(std::current_exception());
  }
  impl_.reset();
}

void Session::fail(const std::exception_ptr& error) {
  if (!impl_) std::rethrow_exception(error);
  const launcher::Failure failure = impl_->fail(error);
  impl_.reset();
  throw JobFailed(failure.message, failure.status);
}

}  // namespace ringside
