// Stands in for libnvidia-ml. Like the real one, it lists GPUs in PCI order and ignores CUDA_VISIBLE_DEVICES.

#include <strings.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstring>
#include <span>
#include <sstream>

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

struct ProcessInfo {
  unsigned pid;
  unsigned long long bytes;
};

std::atomic<int> sessions = 0;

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

/// The items of a setting that are for this GPU. "43=7,9" gives 7 to the GPU on bus 43, and 9 to every GPU.
std::vector<std::string> items_for(const Gpu* gpu, const char* name) {
  const unsigned bus = checked(gpu).bus;
  std::vector<std::string> items;
  std::istringstream text(setting(name));
  for (std::string item; std::getline(text, item, ',');) {
    const std::size_t equals = item.find('=');
    if (equals == std::string::npos || std::stoul(item, nullptr, 16) == bus) items.push_back(item.substr(equals + 1));
  }
  return items;
}

unsigned long long number_for(const Gpu* gpu, const char* name, unsigned long long otherwise) {
  const std::vector<std::string> items = items_for(gpu, name);
  return items.empty() ? otherwise : std::stoull(items.front(), nullptr, 0);
}

/// Neighbours in PCI order are pairs, with two links between them. A third link is down, and a fourth leads to a
/// switch. STANDIN_DEAD_LINKS is a mask of more that are down.
constexpr unsigned kLinks = 4;
constexpr unsigned kSwitchLink = 3;

unsigned link_state(const Gpu* gpu, unsigned link) {
  if ((number_for(gpu, "STANDIN_DEAD_LINKS", 0) >> link & 1U) != 0) return 0;
  return link == kSwitchLink || (link < 2 && partner(gpu) != nullptr) ? 1 : 0;
}

/// STANDIN_NVLINK says how the driver shows the fourth link. By default it gives the type and no address. With
/// "all-ones" and "hidden" it knows no link's type, and gives an address that is all ones or that the host lacks. With
/// "cpu" the link leads to a POWER processor, and with "fields" links' states are to be had only as field values.
bool links_are(const char* form) { return setting("STANDIN_NVLINK") == form; }

constexpr unsigned kSmClock = 1;
constexpr unsigned kMaxMegahertz = 1980;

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
  return give(setting("STANDIN_MODEL", checked(gpu).name), name, size);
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

/// STANDIN_THROTTLE is a mask of reasons. Any reason but idling halves the clock.
int nvmlDeviceGetCurrentClocksEventReasons(const Gpu* gpu, unsigned long long* reasons) {
  STANDIN_CALL(int);
  *reasons = number_for(gpu, "STANDIN_THROTTLE", 0);
  return kSuccess;
}

int nvmlDeviceGetClockInfo(const Gpu* gpu, unsigned clock, unsigned* megahertz) {
  STANDIN_CALL(int);
  require(clock == kSmClock, "only the SM clock is stood in for");
  const unsigned long long reasons = number_for(gpu, "STANDIN_THROTTLE", 0);
  *megahertz = reasons == 0 ? kMaxMegahertz : reasons == 1 ? 345 : kMaxMegahertz / 2;
  return kSuccess;
}

int nvmlDeviceGetMaxClockInfo(const Gpu* gpu, unsigned clock, unsigned* megahertz) {
  STANDIN_CALL(int);
  checked(gpu);
  require(clock == kSmClock, "only the SM clock is stood in for");
  *megahertz = kMaxMegahertz;
  return kSuccess;
}

/// STANDIN_BUSY is the share of the time in which a kernel runs, in per cent.
int nvmlDeviceGetUtilizationRates(const Gpu* gpu, unsigned* kernels_and_memory) {
  STANDIN_CALL(int);
  kernels_and_memory[0] = number_for(gpu, "STANDIN_BUSY", 100);
  kernels_and_memory[1] = 0;
  return kSuccess;
}

/// STANDIN_ECC counts the uncorrected errors since the driver was loaded. Every GPU has had others, which do no harm.
int nvmlDeviceGetTotalEccErrors(const Gpu* gpu, unsigned kind, unsigned period, unsigned long long* count) {
  STANDIN_CALL(int);
  if (kind > 1 || period > 1) return kInvalidArgument;
  *count = number_for(gpu, "STANDIN_ECC", 0) + (kind == 1 && period == 0 ? 0 : 3);
  return kSuccess;
}

/// STANDIN_REMAP is 1 for a remapping that is pending, and 2 for one that has failed.
int nvmlDeviceGetRemappedRows(const Gpu* gpu, unsigned* corrected, unsigned* uncorrected, unsigned* pending,
                              unsigned* failed) {
  STANDIN_CALL(int);
  *corrected = *uncorrected = 1;
  *pending = number_for(gpu, "STANDIN_REMAP", 0) == 1 ? 1 : 0;
  *failed = number_for(gpu, "STANDIN_REMAP", 0) == 2 ? 1 : 0;
  return kSuccess;
}

/// STANDIN_PROCESSES lists pids, where "self" is the caller's.
int nvmlDeviceGetComputeRunningProcesses(const Gpu* gpu, unsigned* count, ProcessInfo* processes) {
  STANDIN_CALL(int);
  const std::vector<std::string> pids = items_for(gpu, "STANDIN_PROCESSES");
  const unsigned room = *count;
  *count = pids.size();
  if (room < pids.size()) return kInsufficientSize;
  for (const std::string& pid : pids)
    *processes++ = {static_cast<unsigned>(pid == "self" ? getpid() : std::stoi(pid)), 1 << 30};
  return kSuccess;
}
}
