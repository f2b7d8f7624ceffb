#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include <ringside/context.hpp>
#include <ringside/model.hpp>

#include "collectives/connect.hpp"
#include "collectives/group.hpp"
#include "platform/device/activity.hpp"
#include "runtime/buckets.hpp"
#include "runtime/launcher/overrides.hpp"
#include "runtime/launcher/seat.hpp"
#include "runtime/report/roofline.hpp"

namespace ringside::detail {

/// All that one rank holds: what a `Context` refers to.
class Job {
 public:
  /// The group must outlive the job.
  Job(Group& group, Machine machine, Placement placement, const Overrides& overrides = {})
      : group_(group), machine_(std::move(machine)), placement_(std::move(placement)), overrides_(overrides) {}

  /// Checks that the ranks' devices go together, before any is opened. Collective.
  void check_devices(const std::optional<PciAddress>& cuda_gpu, const std::string& nccl_host_id);
  /// Finds this host's place in the rings; see `place_hosts`. Collective.
  void locate(const std::string& fabric_file, const std::string& switch_path);
  /// Takes the device, and joins the ranks in a ring. Collective.
  void connect(Device device, RingMode mode, bool read_back,
               const std::function<decltype(connect_ring)>& connector = connect_ring);
  /// One more communicator, beside the job's own. Collective.
  [[nodiscard]] Connection connect_again(RingMode mode);
  /// Gives up on the device, so that nothing waits for the other ranks any more.
  void abandon(const std::exception_ptr& error);
  /// Closes the communicator and the device. Throws if the device has failed. Collective.
  void disconnect();

  /// Prints each rank's new warnings once, on rank 0, and keeps them for the report. Collective.
  void warn(const std::vector<std::string>& warnings);

  /// Prints this rank's warning at once, without the other ranks. It still belongs in a later `warn`, for the report.
  void warn_now(const std::string& warning);
  /// Makes the run fail once its program has finished, and has shown what it has. An empty cause takes that back. All
  /// ranks must give the same.
  void fail_at_end(std::string cause) { late_failure_ = std::move(cause); }
  [[nodiscard]] const std::string& late_failure() const { return late_failure_; }

  /// Checks that all ranks have these parameters, and lays them out. Collective.
  [[nodiscard]] Layout agreed_layout(const std::vector<NamedTensor>& parameters, std::size_t bucket_bytes,
                                     DataType wire);
  /// Gives every rank rank 0's values of these device tensors. Collective, and blocks.
  void share(const std::vector<NamedTensor>& tensors);
  /// Says whose gradient is not finite, from each rank's sum of squares. Collective.
  [[nodiscard]] std::string name_non_finite(float own_squares);
  /// Measured the first time.
  [[nodiscard]] const Roof& roof();

  /// The device's errors surface late, and belong to the step that was being waited for unless they name their own.
  template <class Work>
  void naming_the_step(Work work) {
    try {
      work();
    } catch (const Error& error) {
      if (typeid(error) != typeid(Error) || std::string_view(error.what()).starts_with("step ")) throw;
      throw Error("step " + std::to_string(activity().step) + ": " + error.what());
    }
  }

  [[nodiscard]] const Overrides& overrides() const { return overrides_; }
  [[nodiscard]] Activity& activity() const;
  [[nodiscard]] Group& group() const { return group_; }
  [[nodiscard]] const Placement& placement() const { return placement_; }
  [[nodiscard]] const Machine& machine() const { return machine_; }
  /// The GPU that the rank was placed beside, or null.
  [[nodiscard]] const Gpu* gpu() const { return placement_.gpu ? &machine_.gpus[*placement_.gpu] : nullptr; }
  [[nodiscard]] std::optional<std::string> gpu_address() const;
  [[nodiscard]] Device& device() { return *device_; }
  [[nodiscard]] bool device_lost() const;
  [[nodiscard]] Communicator& communicator() const { return *connection_.communicator; }
  [[nodiscard]] const std::string& transport() const { return connection_.transport; }
  /// What ordered the hosts: "fabric", "slurm" or "ranks".
  [[nodiscard]] const std::string& host_order() const { return host_order_; }
  [[nodiscard]] const std::vector<int>& ring() const { return ring_; }
  [[nodiscard]] const std::vector<std::vector<int>>& built_rings() const { return connection_.built_rings; }
  [[nodiscard]] const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  [[nodiscard]] RingChoice rings_for(RingMode mode);

  Group& group_;
  Machine machine_;
  Placement placement_;
  Overrides overrides_;
  std::optional<Roof> roof_;
  std::string nccl_host_id_;
  int host_place_ = 0;
  bool read_back_ = false;
  std::string host_order_ = "ranks";
  /// Outlives the device, to tell of errors in closing it.
  std::shared_ptr<DeviceBackend> backend_;
  std::unique_ptr<Device> device_;
  Connection connection_;
  std::vector<int> ring_;
  std::vector<std::string> warnings_;
  std::set<std::string> printed_;
  std::string late_failure_;
};

}  // namespace ringside::detail
