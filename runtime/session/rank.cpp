#include "runtime/session/rank.hpp"

#include <utility>

#include "platform/device/backend.hpp"

namespace ringside {

std::optional<std::string> detail::Rank::Site::gpu_address() const {
  if (!placement.gpu) return std::nullopt;
  const std::optional<topology::PciAddress>& address = machine.gpus[*placement.gpu].at.pci;
  return address ? std::optional(address->to_string()) : std::nullopt;
}

detail::Rank::Rank(collectives::ControlPlane& control_plane, const base::Log& own_log, session::Warnings& job_warnings,
                   std::shared_ptr<session::Activity> watched, Site own_site, Device opened,
                   session::RingOptions ring_options)
    : control(control_plane),
      log(own_log),
      warnings(job_warnings),
      activity(*watched),
      site(std::move(own_site)),
      device(std::move(opened)),
      ring(device, control, site.machine, site.placement, warnings, std::move(ring_options)) {
  int local_ranks = 0;
  for (int rank = 0; rank < control.size(); ++rank)
    local_ranks += control.host(rank) == control.host(control.rank()) ? 1 : 0;
  device::backend_of(device)->set_local_processes(local_ranks);
  device::backend_of(device)->set_observer(std::move(watched));
  activity.on_gpu = device.is_cuda();
}

int Context::rank() const { return rank_->control.rank(); }
int Context::world_size() const { return rank_->control.size(); }
Device& Context::device() const { return rank_->device; }
Communicator& Context::communicator() const { return rank_->ring; }

}  // namespace ringside
