#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <cstdio>
#include <cstdlib>

#include <ringside/context.hpp>

#include "collectives/mpi/mpi_group.hpp"
#include "platform/device/backend.hpp"
#include "platform/topology/standard_streams.hpp"
#include "runtime/device_choice.hpp"
#include "runtime/job.hpp"
#include "runtime/launcher/failure.hpp"
#include "runtime/launcher/loopback.hpp"
#include "runtime/watchdog.hpp"

namespace ringside {
namespace {

/// How long a failed rank waits for the others to take the news, before it speaks for itself.
constexpr Seconds kFailurePatience{3};

/// One process's life, from binding to its exit status.
class Run {
 public:
  explicit Run(const ContextOptions& options) : options_(options) {}

  void start(int& argc, char**& argv) {
    environment_ = read_environment();
    if (environment_.has_mpi) set_variables(loopback_settings(environment_));
    // A fault in this step waits for MPI, so that the ranks can report it together.
    std::exception_ptr fault;
    try {
      bind();
    } catch (const Error&) {
      fault = std::current_exception();
    }
    watchdog_ = std::make_unique<Watchdog>(activity_, options_.timeout, environment_.rank);
    join(argc, argv);
    if (fault) std::rethrow_exception(fault);
    open_device();
  }

  void perform(const std::function<void(Context&)>& body) {
    Context context(*job_);
    activity_->enter(Phase::kProgram);
    try {
      body(context);
    } catch (const Interrupted& interruption) {
      if (group_->rank() == 0) print_message(interruption.what());
    }
    group_->exchange("the end of the program", {});
    if (!job_->late_failure().empty()) throw SharedFailure(job_->late_failure(), 1);
    watchdog_->withdraw();
    job_->disconnect();
    job_.reset();
    group_->close();
  }

  int fail(const std::exception_ptr& error) {
    try {
      if (!group_) return report_before_mpi(failure_of(error), environment_.rank);
      share(error);
    } catch (const SharedFailure& shared) {
      if (group_->rank() == 0) print_failure({shared.what(), shared.status()});
      wait_until_said(shared);
      return leave(error, shared.status(), true);
    } catch (const Error&) {
      Failure own = failure_of(error);
      own.message = fmt::format("{}: {}", group_->describe(group_->rank()), own.message);
      print_failure(own);
      return leave(error, own.status, false);
    }
  }

 private:
  void bind() {
    if (!(options_.timeout.count() > 0) || options_.cores_per_rank < 0) {
      options_.timeout = ContextOptions{}.timeout;
      throw InputError("the timeout must be positive, and the cores per rank must not be negative");
    }
    overrides_ = Overrides::parse(environment_.overrides);
    options_.rings = overrides_.rings.value_or(options_.rings);
    options_.cores_per_rank = overrides_.cores.value_or(options_.cores_per_rank);
    if (options_.device == DeviceChoice::kAuto) options_.device = parse_device_choice(environment_.device);
    host_ = discover_host(environment_, environment_.world_size > 1);
    seat_ = choose_seat(host_, environment_,
                        {.placement = {.cores_per_rank = options_.cores_per_rank},
                         .choose_gpus = options_.rings != RingMode::kRankOrder,
                         .use_gpus = options_.device != DeviceChoice::kCpu});
    if (seat_.visible_by_uuid) setenv("CUDA_VISIBLE_DEVICES", seat_.visible_by_uuid->c_str(), 1);
    if (!overrides_.binding) {
      seat_.placement.cpus = seat_.grant.cpus;
      seat_.placement.numa_node.reset();
    }
    take_seat(seat_.placement);
  }

  void join(int& argc, char**& argv) {
    auto group = environment_.has_mpi ? make_mpi_group(argc, argv, options_.timeout) : make_solo_group();
    if (group->size() < environment_.world_size) {
      group->close();
      throw InputError(fmt::format(
          "{} started {} ranks, but MPI does not connect them, so each would train alone: "
          "use Open MPI's mpirun, or srun --mpi=pmix{}",
          environment_.launcher, environment_.world_size,
          environment_.launcher == "torchrun" ? ". If RANK and its like are another job's, unset them" : ""));
    }
    group_ = std::move(group);
    watchdog_->join(*group_);
  }

  void open_device() {
    const Placement& placement = seat_.placement;
    const DeviceDecision decision = decide_device(options_.device, host_, seat_);
    job_.emplace(*group_, host_.machine, placement, overrides_);
    job_->check_devices(decision.gpu, environment_.nccl_host_id);
    std::vector<std::string> warnings = placement.warnings;
    if (!decision.warning.empty()) warnings.push_back(decision.warning);
    job_->warn(warnings);
    job_->locate(options_.fabric.empty() ? environment_.fabric_file : options_.fabric, environment_.switch_path);
    Device device =
        decision.gpu ? Device::cuda(decision.gpu->to_string(), placement.numa_node) : Device::cpu(placement.numa_node);
    device.backend()->activity = activity_;
    activity_->on_gpu = device.is_cuda();
    job_->connect(std::move(device), options_.rings, options_.check_rings);
  }

  [[noreturn]] void share(const std::exception_ptr& error) {
    try {
      std::rethrow_exception(error);
    } catch (const SharedFailure&) {
      throw;
    } catch (...) {
      const Failure own = failure_of(error);
      watchdog_->note_failure(own);
      group_->share_failure(own.message, own.status, kFailurePatience);
    }
  }

  /// A launcher kills the other ranks when one exits, so none may go before rank 0 has spoken.
  void wait_until_said(const SharedFailure& shared) {
    try {
      group_->share_failure(shared.what(), shared.status(), group_->timeout());
    } catch (const Error&) {
      return;
    }
  }

  int leave(const std::exception_ptr& error, int status, bool together) {
    watchdog_->withdraw();
    if (job_) job_->abandon(error);
    const bool device_lost = job_ && job_->device_lost();
    job_.reset();
    try {
      if (together) group_->close();
    } catch (const Error& late) {
      print_failure({late.what(), status});
    }
    if (device_lost) {
      // CUDA's exit handlers wait for the device, and an abort may still be stuck inside NCCL.
      std::fflush(nullptr);
      std::_Exit(status);
    }
    return status;
  }

  ContextOptions options_;
  Environment environment_;
  Overrides overrides_;
  Host host_;
  Seat seat_;
  std::unique_ptr<Group> group_;
  std::shared_ptr<Activity> activity_ = std::make_shared<Activity>();
  std::unique_ptr<Watchdog> watchdog_;
  std::optional<detail::Job> job_;
};

}  // namespace

int run(int argc, char** argv, const std::function<void(Context&)>& body, const ContextOptions& options) {
  guard_standard_streams();
  Run process(options);
  try {
    process.start(argc, argv);
    process.perform(body);
    return 0;
  } catch (...) {
    return process.fail(std::current_exception());
  }
}

}  // namespace ringside
