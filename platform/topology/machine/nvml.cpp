#include "platform/topology/machine/nvml.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <climits>

#include <ringside/error.hpp>

#include "platform/base/text.hpp"
#include "platform/topology/machine/nvml_library.hpp"

namespace ringside::topology {
namespace {

using namespace nvml;

struct PciInfo {
  std::array<char, 16> legacy_bus_id;
  unsigned domain, bus, device, device_id, subsystem_id;
  std::array<char, 32> bus_id;
};
static_assert(sizeof(PciInfo) == 68);

struct FieldValue {
  unsigned field = 0;
  unsigned scope = 0;
  long long timestamp = 0;
  long long latency = 0;
  int type = 0;
  Status status = kSuccess;
  /// The first member of a union of 8 bytes.
  unsigned value = 0;
};
static_assert(sizeof(FieldValue) == 40);

PciAddress address_of(const PciInfo& pci) {
  // Only the text has the function number, which tells virtual GPUs apart.
  return PciAddress::parse(pci.bus_id.data()).value_or(PciAddress{pci.domain, pci.bus, pci.device});
}

std::vector<std::string> instances_of(const Nvml& nvml, Handle gpu) {
  std::vector<std::string> uuids;
  unsigned capacity = 0;
  if (!nvml.offers("nvmlDeviceGetMaxMigDeviceCount", gpu, &capacity)) return uuids;
  for (unsigned index = 0; index < capacity; ++index) {
    Handle instance = nullptr;
    if (nvml.offers("nvmlDeviceGetMigDeviceHandleByIndex", gpu, index, &instance))
      uuids.push_back(nvml.text("nvmlDeviceGetUUID", instance));
  }
  return uuids;
}

CpuSet nodes_near(const Nvml& nvml, Handle gpu) {
  constexpr unsigned kNodeScope = 0;
  std::array<unsigned long, 16> words{};
  const auto count = static_cast<unsigned>(words.size());
  if (!nvml.offers("nvmlDeviceGetMemoryAffinity", gpu, count, words.data(), kNodeScope)) return {};
  return CpuSet::from_words(words);
}

bool link_is_active(const Nvml& nvml, Handle gpu, unsigned link) {
  constexpr const char* kCall = "nvmlDeviceGetNvLinkState";
  unsigned active = 0;
  if (nvml.offers(kCall, gpu, link, &active)) return active != 0;
  if (!nvml.has(kCall) || nvml.attempt(kCall, gpu, link, &active) != kNotSupported) return false;
  // From Hopper on, the state is also a field, which is where NCCL reads it.
  constexpr unsigned kLinkState = 165;
  FieldValue state{.field = kLinkState, .scope = link};
  return nvml.offers("nvmlDeviceGetFieldValues", gpu, 1, &state) && state.status == kSuccess && state.value == 1;
}

/// Whether a link's far end, whose type the driver does not give, is an NVSwitch. One that this host does not show at
/// all is, since a virtual machine gets its GPUs without their switches.
bool is_switch(const Nvml& nvml, const PciAddress& address) {
  Handle gpu = nullptr;
  const Status status = nvml.attempt("nvmlDeviceGetHandleByPciBusId_v2", address.to_string().c_str(), &gpu);
  if (status != kNotFound && status != kInvalidArgument) return false;  // A GPU, even if withheld or lost.
  const std::string pci_class = base::first_line(fmt::format("/sys/bus/pci/devices/{}/class", address.to_string()));
  return pci_class.empty() || pci_class == "0x068000";
}

/// The address at the other end of a link; empty for an NVSwitch.
std::optional<PciAddress> far_end(const Nvml& nvml, Handle gpu, unsigned link) {
  constexpr unsigned kToSwitch = 2;
  constexpr unsigned kToUnknown = 0xff;
  unsigned kind = kToUnknown;
  if (!nvml.offers("nvmlDeviceGetNvLinkRemoteDeviceType", gpu, link, &kind)) kind = kToUnknown;
  // A virtual machine sees no address at the far end of a link to a switch, or one that is all ones.
  PciInfo remote{};
  if (kind == kToSwitch || !nvml.offers("nvmlDeviceGetNvLinkRemotePciInfo_v2", gpu, link, &remote)) return std::nullopt;
  if (base::lower_case(remote.bus_id.data()).starts_with("fffffff")) return std::nullopt;
  const PciAddress address = address_of(remote);
  if (kind == kToUnknown && is_switch(nvml, address)) return std::nullopt;
  return address;
}

std::vector<std::optional<PciAddress>> links_of(const Nvml& nvml, Handle gpu) {
  constexpr unsigned kMaxLinks = 36;
  std::vector<std::optional<PciAddress>> links;
  for (unsigned link = 0; link < kMaxLinks; ++link) {
    if (link_is_active(nvml, gpu, link)) links.push_back(far_end(nvml, gpu, link));
  }
  return links;
}

/// Locates a GPU of which the firmware says nothing. A node without CPUs is the GPU's own memory, and stands for the
/// nearest nodes that have some.
void locate_by_driver(const Machine& machine, Attachment& at, const CpuSet& nodes) {
  CpuSet near;
  for (const NumaNode& node : machine.nodes) {
    if (nodes.contains(node.id)) near |= node.cpus;
  }
  if (near.empty() && !nodes.empty()) {
    int least = INT_MAX;
    for (const NumaNode& node : machine.nodes) {
      const int distance = machine.distance(nodes.first(), node.id);
      if (node.cpus.empty() || distance > least) continue;
      near = distance < least ? node.cpus : near | node.cpus;
      least = distance;
    }
  }
  machine.locate(at, near.empty() ? machine.all_cpus() : near);
}

/// Empty for a GPU that a device cgroup withholds, which the count includes.
std::optional<NvmlGpu> read_gpu(const Nvml& nvml, unsigned index, bool with_links) {
  constexpr const char* kCall = "nvmlDeviceGetHandleByIndex_v2";
  Handle handle = nullptr;
  const Status status = nvml.attempt(kCall, index, &handle);
  if (status == kNoPermission) return std::nullopt;
  // Many drivers have no better word for a GPU that has fallen off the bus. Such a one never answers again.
  if (status == kUnknownError && nvml.attempt(kCall, index, &handle) == status)
    throw GpuFault(nvml.explain(kCall, status));
  nvml.check(fmt::format("{}, for GPU {}", kCall, index).c_str(), status);
  PciInfo pci{};
  nvml.call("nvmlDeviceGetPciInfo_v3", handle, &pci);
  NvmlGpu gpu{.pci = address_of(pci),
              .index = static_cast<int>(index),
              .name = nvml.text("nvmlDeviceGetName", handle),
              .uuid = nvml.text("nvmlDeviceGetUUID", handle),
              .instance_uuids = instances_of(nvml, handle),
              .nodes = nodes_near(nvml, handle)};
  if (with_links) gpu.links = links_of(nvml, handle);
  return gpu;
}

NvmlAnswer list_gpus(const Nvml& nvml, int gpus_for_links) {
  unsigned count = 0;
  nvml.call("nvmlDeviceGetCount_v2", &count);
  NvmlAnswer answer{.driver = NvmlAnswer::Driver::kWorking};
  for (unsigned index = 0; index < count; ++index) {
    try {
      if (auto gpu = read_gpu(nvml, index, static_cast<int>(count) >= gpus_for_links))
        answer.gpus.push_back(std::move(*gpu));
    } catch (const GpuFault& fault) {
      answer.lost.push_back({.index = static_cast<int>(index),
                             .ordinal = static_cast<int>(answer.gpus.size() + answer.lost.size()),
                             .error = fault.what()});
    }
  }
  if (answer.gpus.empty() && !answer.lost.empty()) throw Error(describe_lost(answer));
  return answer;
}

}  // namespace

std::string describe_lost(const NvmlAnswer& answer) {
  std::string text;
  for (const LostGpu& gpu : answer.lost)
    text += fmt::format("{}GPU {} is lost ({})", text.empty() ? "" : "; ", gpu.index, gpu.error);
  return text;
}

NvmlAnswer ask_nvml(int gpus_for_links) {
  const Nvml nvml;
  if (!nvml.loaded()) return {};
  try {
    const Status status = nvml.attempt("nvmlInit_v2");
    if (status == kDriverNotLoaded) return {};
    nvml.check("nvmlInit_v2", status);
    NvmlAnswer answer = list_gpus(nvml, gpus_for_links);
    nvml.call("nvmlShutdown");
    return answer;
  } catch (const Error& error) {
    return {.driver = NvmlAnswer::Driver::kBroken, .error = error.what()};
  }
}

void merge_nvml(Machine& machine, const NvmlAnswer& answer) {
  if (answer.driver != NvmlAnswer::Driver::kWorking) return;
  for (Gpu& gpu : machine.gpus) gpu.accessible = gpu.vendor != Vendor::kNvidia;
  for (const NvmlGpu& known : answer.gpus) {
    if (!machine.find_gpu(known.pci))
      machine.gpus.push_back({.at = {.pci = known.pci}});  // Sandboxes hide the PCI tree.
    Gpu& gpu = machine.gpus[machine.find_gpu(known.pci).value_or(0)];
    if (!gpu.at.located()) locate_by_driver(machine, gpu.at, known.nodes);
    gpu.name = known.name;
    gpu.uuid = known.uuid;
    gpu.driver_index = known.index;
    gpu.instance_uuids = known.instance_uuids;
    gpu.accessible = true;
  }
  for (const NvmlGpu& known : answer.gpus) {
    for (const auto& end : known.links) {
      const auto peer = end ? machine.find_gpu(*end) : std::nullopt;
      const auto count = static_cast<int>(std::ranges::count(known.links, end));
      // Other ends are CPUs, or GPUs that this host does not have.
      if (peer || !end) machine.link_gpus(machine.find_gpu(known.pci).value_or(0), peer, count);
    }
  }
  machine.sort_devices();
}

}  // namespace ringside::topology
