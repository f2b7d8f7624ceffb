#include "runtime/session/binding.hpp"

#include "platform/base/environment.hpp"
#include "platform/base/overrides.hpp"
#include "runtime/session/device_choice.hpp"

namespace ringside::session {

BoundRank bind_process(launcher::Environment environment, DeviceChoice device, int cores_per_rank, GpuChoice gpus) {
  const base::Overrides overrides = base::Overrides::current();
  if (device == DeviceChoice::kAuto) device = parse_device_choice(environment.device);
  launcher::Host host = launcher::discover_host(environment, environment.world_size > 1);
  launcher::RankPlacement chosen =
      launcher::choose_placement(host, environment,
                                 {.placement = {.cores_per_rank = overrides.cores.value_or(cores_per_rank)},
                                  .choose_gpus = gpus == GpuChoice::kBestConnected,
                                  .use_gpus = device != DeviceChoice::kCpu});
  if (chosen.visible_by_uuid) base::set_variable("CUDA_VISIBLE_DEVICES", chosen.visible_by_uuid);
  if (!overrides.binding || (gpus == GpuChoice::kUnknown && chosen.visible.size() > 1)) {
    chosen.placement.cpus = chosen.allowed.cpus;
    chosen.placement.numa_node.reset();
  }
  launcher::bind_rank(chosen.placement);
  return {std::move(environment), std::move(host), std::move(chosen), device};
}

}  // namespace ringside::session
