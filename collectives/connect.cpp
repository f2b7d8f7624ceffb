#include "collectives/connect.hpp"

#include "collectives/collective.hpp"
#include "collectives/host/host_ring.hpp"
#include "collectives/nccl/plugin.hpp"

namespace ringside::collectives {
namespace {

/// Any result over one rank is already in place.
class SoloCommunicator final : public Communicator {
 public:
  SoloCommunicator(Device& device, const ControlPlane& control) : device_(device), control_(control) {}

  Buffer allocate(std::size_t bytes) override { return device_.allocate(bytes); }
  void start(const detail::Collective& collective, Stream& /*stream*/) override { check_root(control_, collective); }

 private:
  Device& device_;
  const ControlPlane& control_;
};

}  // namespace

Connection connect_ring(Device& device, ControlPlane& control, const RingChoice& choice) {
  if (control.size() == 1)
    return {.communicator = std::make_unique<SoloCommunicator>(device, control), .transport = "none"};
  if (!device.is_cuda()) return connect_host_ring(control, choice);
  return kNcclPlugin.load("a job on several GPUs")(device, control, choice);
}

}  // namespace ringside::collectives
