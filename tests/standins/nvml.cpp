// Stands in for libnvidia-ml. Like the real one, it lists GPUs in PCI order and ignores CUDA_VISIBLE_DEVICES.

#include <strings.h>

#include <array>
#include <cstring>
#include <span>

#include "tests/standins/world.hpp"

using namespace standin;

namespace {

constexpr int kSuccess = 0;
constexpr int kInvalidArgument = 2;
constexpr int kNotSupported = 3;
constexpr int kNotFound = 6;
constexpr int kInsufficientSize = 7;
constexpr int kGpuIsLost = 15;

struct PciInfo {
  std::array<char, 16> legacy_bus_id;
  unsigned domain, bus, device, device_id, subsystem_id;
  std::array<char, 32> bus_id;
};

struct FieldValue {
  unsigned field, scope;
  long long timestamp, latency;
  int type, status;
  unsigned long long value;
};

int sessions = 0;

const std::vector<Gpu>& gpus() {
  static const std::vector<Gpu> all = gpus_in_pci_order();
  require(sessions > 0, "NVML was used outside nvmlInit and nvmlShutdown");
  return all;
}

const Gpu& mig_instance() {
  static const Gpu instance{0, "", "MIG-11111111-0000-0000-0000-000000000000"};
  return instance;
}

const Gpu& checked(const Gpu* gpu) {
  require(gpu == &mig_instance() || (gpu >= gpus().data() && gpu < gpus().data() + gpus().size()),
          "a GPU handle is not NVML's");
  return *gpu;
}

const Gpu* partner(const Gpu* gpu) {
  const auto index = static_cast<std::size_t>(&checked(gpu) - gpus().data()) ^ 1U;
  return index < gpus().size() ? &gpus()[index] : nullptr;
}

int give(const std::string& text, char* buffer, std::size_t size) {
  if (text.size() >= size) return kInsufficientSize;
  std::memcpy(buffer, text.c_str(), text.size() + 1);
  return kSuccess;
}

void describe(const Gpu& gpu, PciInfo& pci) {
  pci = {{}, 0, gpu.bus, 0, 0x233010de, 0, {}};
  give(gpu.bus_id(4), pci.legacy_bus_id.data(), pci.legacy_bus_id.size());
  give(gpu.bus_id(8), pci.bus_id.data(), pci.bus_id.size());
}

/// Neighbours in PCI order are pairs, with two links between them. A third link is down, and a fourth leads to a
/// switch.
constexpr unsigned kLinks = 4;
constexpr unsigned kSwitchLink = 3;

unsigned link_state(const Gpu* gpu, unsigned link) {
  return link == kSwitchLink || (link < 2 && partner(gpu) != nullptr) ? 1 : 0;
}

/// STANDIN_NVLINK says how the driver shows the fourth link. By default it gives the type and no address. With
/// "all-ones" and "hidden" it knows no link's type, and gives an address that is all ones or that the host lacks. With
/// "cpu" the link leads to a POWER processor, and with "fields" links' states are to be had only as field values.
bool links_are(const char* form) { return setting("STANDIN_NVLINK") == form; }

}  // namespace

extern "C" {

const char* nvmlErrorString(int status) {
  if (status == kGpuIsLost) return "GPU is lost";
  return status == 18 ? "Driver/library version mismatch" : "a stand-in's error";
}

int nvmlInit_v2() {
  STANDIN_CALL(int);
  ++sessions;
  return kSuccess;
}

int nvmlShutdown() {
  STANDIN_CALL(int);
  require(sessions-- > 0, "nvmlShutdown came without nvmlInit");
  return kSuccess;
}

int nvmlDeviceGetCount_v2(unsigned* count) {
  STANDIN_CALL(int);
  *count = gpus().size();
  return kSuccess;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, const Gpu** gpu) {
  STANDIN_CALL(int);
  if (index >= gpus().size()) return kInvalidArgument;
  if (gpus()[index].lost()) return kGpuIsLost;
  *gpu = &gpus()[index];
  return kSuccess;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char* address, const Gpu** gpu) {
  STANDIN_CALL(int);
  for (const Gpu& known : gpus()) {
    if (strcasecmp(address, known.bus_id(4).c_str()) != 0 && strcasecmp(address, known.bus_id(8).c_str()) != 0)
      continue;
    if (known.lost()) return kGpuIsLost;
    *gpu = &known;
    return kSuccess;
  }
  return kNotFound;
}

int nvmlDeviceGetPciInfo_v3(const Gpu* gpu, PciInfo* pci) {
  STANDIN_CALL(int);
  describe(checked(gpu), *pci);
  return kSuccess;
}

int nvmlDeviceGetName(const Gpu* gpu, char* name, unsigned size) {
  STANDIN_CALL(int);
  return give(checked(gpu).name, name, size);
}

int nvmlDeviceGetUUID(const Gpu* gpu, char* uuid, unsigned size) {
  STANDIN_CALL(int);
  return give(checked(gpu).uuid, uuid, size);
}

int nvmlDeviceGetMaxMigDeviceCount(const Gpu* gpu, unsigned* count) {
  STANDIN_CALL(int);
  *count = &checked(gpu) == &gpus().back() ? 7 : 0;
  return kSuccess;
}

/// With STANDIN_MIG, the last GPU has one instance, in its third place.
int nvmlDeviceGetMigDeviceHandleByIndex(const Gpu* gpu, unsigned index, const Gpu** instance) {
  STANDIN_CALL(int);
  *instance = &mig_instance();
  return &checked(gpu) == &gpus().back() && index == 2 && !setting("STANDIN_MIG").empty() ? kSuccess : kNotFound;
}

int nvmlDeviceGetMemoryAffinity(const Gpu* gpu, unsigned words, unsigned long* nodes, unsigned /*scope*/) {
  STANDIN_CALL(int);
  if (words == 0 || setting("STANDIN_AFFINITY").empty()) return kNotSupported;
  nodes[0] = 1UL << checked(gpu).numa_node();
  return kSuccess;
}

int nvmlDeviceGetNvLinkState(const Gpu* gpu, unsigned link, unsigned* active) {
  STANDIN_CALL(int);
  if (links_are("fields")) return kNotSupported;
  if (link >= kLinks) return kInvalidArgument;
  *active = link_state(gpu, link);
  return kSuccess;
}

/// Each field has a status of its own, and its value means nothing unless that is success.
int nvmlDeviceGetFieldValues(const Gpu* gpu, int count, FieldValue* values) {
  STANDIN_CALL(int);
  constexpr unsigned kLinkStateField = 165;
  for (FieldValue& value : std::span(values, count)) {
    const bool known = value.field == kLinkStateField && value.scope < kLinks;
    value.status = known ? kSuccess : kNotSupported;
    value.value = known ? link_state(gpu, value.scope) : 1;
  }
  return kSuccess;
}

int nvmlDeviceGetNvLinkRemoteDeviceType(const Gpu* gpu, unsigned link, unsigned* type) {
  STANDIN_CALL(int);
  checked(gpu);
  *type = 0;
  if (link == kSwitchLink) *type = links_are("cpu") ? 1 : 2;
  if (links_are("all-ones") || links_are("hidden")) *type = 0xff;
  return kSuccess;
}

int nvmlDeviceGetNvLinkRemotePciInfo_v2(const Gpu* gpu, unsigned link, PciInfo* pci) {
  STANDIN_CALL(int);
  if (link == kSwitchLink && links_are("all-ones")) {
    *pci = {{}, ~0U, ~0U, ~0U, 0, 0, {}};
    return give("FFFFFFFF:FF:FF.0", pci->bus_id.data(), pci->bus_id.size());
  }
  if (link == kSwitchLink && (links_are("hidden") || links_are("cpu"))) {
    *pci = {{}, 0xabcd, 7, 0, 0, 0, {}};
    return give("0000ABCD:07:00.0", pci->bus_id.data(), pci->bus_id.size());
  }
  if (link >= 2 || partner(gpu) == nullptr) return kNotSupported;
  describe(*partner(gpu), *pci);
  return kSuccess;
}
}
