#include "platform/topology/machine/discovery.hpp"

#include <fmt/core.h>
#include <hwloc.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <memory>

#include <ringside/error.hpp>

#include "platform/base/environment.hpp"
#include "platform/base/text.hpp"
#include "platform/base/xml.hpp"
#include "platform/topology/machine/formats/machine_file.hpp"

namespace ringside::topology {
namespace {

void check(int result, const char* call) {
  if (result != 0)
    throw Error(fmt::format("hwloc cannot read this host's topology ({}: {})", call, std::strerror(errno)));
}

/// hwloc's plug-ins take most of its start-up time, and find GPUs by starting CUDA and OpenCL, which must wait until
/// the rank is bound. Its own Linux code finds all that is needed.
hwloc_topology_t start_without_plugins() {
  constexpr const char* kPluginPath = "HWLOC_PLUGINS_PATH";
  const base::ScopedVariable no_plugins(kPluginPath, base::get_variable(kPluginPath).value_or(""));
  hwloc_topology_t topology = nullptr;
  check(hwloc_topology_init(&topology), "hwloc_topology_init");
  // These may be built in, and the x86 one would visit every CPU in turn. An absent one gives a harmless error.
  for (const char* component : {"cuda", "nvml", "opencl", "gl", "rsmi", "levelzero", "x86"}) {
    hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, component);
  }
  return topology;
}

std::string topology_xml() {
  const std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)> topology(start_without_plugins(),
                                                                                    hwloc_topology_destroy);
  // Without disallowed CPUs, a GPU outside the cpuset would have no locality at all.
  check(hwloc_topology_set_flags(topology.get(), HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED), "hwloc_topology_set_flags");
  check(hwloc_topology_set_io_types_filter(topology.get(), HWLOC_TYPE_FILTER_KEEP_IMPORTANT),
        "hwloc_topology_set_io_types_filter");
  check(hwloc_topology_load(topology.get()), "hwloc_topology_load");
  char* buffer = nullptr;
  int length = 0;
  check(hwloc_topology_export_xmlbuffer(topology.get(), &buffer, &length, 0), "hwloc_topology_export_xmlbuffer");
  std::string xml = buffer;
  hwloc_free_xmlbuffer(topology.get(), buffer);
  return xml;
}

void read_link(Attachment& at, const std::filesystem::path& sysfs) {
  if (!at.pci) return;
  const std::filesystem::path device = sysfs / "bus/pci/devices" / at.pci->to_string();
  const auto number = [](const std::filesystem::path& file) {
    return std::strtod(base::first_line(file).c_str(), nullptr);
  };
  const double speed = number(device / "current_link_speed");
  const double lanes = number(device / "current_link_width");
  const double card_speed = number(device / "max_link_speed");
  const double card_lanes = number(device / "max_link_width");
  // A link can do what the weaker of the device and its port can. A port that it outruns is a hypervisor's pretence.
  const double port_speed = number(device / "../max_link_speed");
  const double port_lanes = number(device / "../max_link_width");
  const bool is_real = (port_speed == 0 || port_speed >= speed) && (port_lanes == 0 || port_lanes >= lanes);
  const auto weaker = [&](double card, double port) { return is_real && port > 0 ? std::min(card, port) : card; };
  const double max_lanes = weaker(card_lanes, port_lanes);
  at.link_bandwidth = pcie_bandwidth(speed, static_cast<int>(lanes));
  at.link_capacity = pcie_bandwidth(weaker(card_speed, port_speed), static_cast<int>(max_lanes));
  at.card_capacity = pcie_bandwidth(card_speed, static_cast<int>(card_lanes));
  at.lane_share = at.link_bandwidth && at.link_capacity ? std::min(1.0, lanes / max_lanes) : 1;
  at.slot_lane_share = at.card_capacity ? max_lanes / card_lanes : 1;
}

}  // namespace

Machine discover_machine() {
  // Through XML, so that this host and a file of it go through one reader.
  const base::Source source("hwloc's view of this host", topology_xml());
  Machine machine = read_hwloc_xml(base::Xml(source));
  read_link_states(machine);
  return machine;
}

void read_link_states(Machine& machine, const std::filesystem::path& sysfs) {
  for (Gpu& gpu : machine.gpus) read_link(gpu.at, sysfs);
  for (Nic& nic : machine.nics) {
    read_link(nic.at, sysfs);
    const std::filesystem::path rdma = sysfs / "class/infiniband" / nic.name;
    nic.model = base::trim(base::first_line(rdma / "board_id") + ' ' + base::first_line(rdma / "ports/1/link_layer"));
    // "400 Gb/sec (4X NDR)", or a number of Mbit/s.
    const std::filesystem::path speed = nic.rdma ? rdma / "ports/1/rate" : sysfs / "class/net" / nic.name / "speed";
    if (const double rate = std::strtod(base::first_line(speed).c_str(), nullptr); rate > 0)
      nic.bandwidth = rate / (nic.rdma ? 8 : 8000);
    // A card with no interface belongs to a guest, to another network namespace, or to no driver.
    if (nic.name.empty() || base::first_line(sysfs / "class/net" / nic.name / "operstate") == "down") nic.up = false;
  }
}

}  // namespace ringside::topology
