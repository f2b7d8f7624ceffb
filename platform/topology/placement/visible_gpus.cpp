#include "platform/topology/placement/visible_gpus.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "platform/base/text.hpp"
#include "platform/topology/indices.hpp"

namespace ringside::topology {
namespace {

constexpr int kLostGpu = -1;

std::vector<int> accessible_gpus(const Machine& machine) {
  for (const Vendor vendor : {Vendor::kNvidia, Vendor::kAmd, Vendor::kIntel, Vendor::kUnknown}) {
    std::vector<int> found = indices_where(machine.gpus.size(), [&](int gpu) {
      return machine.gpus[gpu].accessible && machine.gpus[gpu].vendor == vendor;
    });
    if (!found.empty()) return found;
  }
  return {};
}

std::optional<int> find_by_uuid(const Machine& machine, const std::vector<int>& candidates, std::string_view entry) {
  // Drivers before R470 name a MIG instance "MIG-GPU-<the GPU's UUID>/<instance>/<instance>".
  if (entry.starts_with("MIG-GPU-")) entry = base::split(entry.substr(4), '/').front();
  std::vector<int> matches;
  for (const int index : candidates) {
    const Gpu& gpu = machine.gpus[index];
    const auto named = [&](const std::string& uuid) { return uuid.starts_with(entry); };
    if (named(gpu.uuid) || std::ranges::any_of(gpu.instance_uuids, named)) matches.push_back(index);
  }
  return matches.size() == 1 ? std::optional(matches.front()) : std::nullopt;
}

std::optional<int> find_by_ordinal(const std::vector<int>& candidates, std::string_view entry) {
  if (entry.starts_with('+')) entry.remove_prefix(1);
  std::size_t ordinal = 0;  // CUDA ignores whatever follows the digits.
  const bool is_number = std::from_chars(entry.data(), entry.data() + entry.size(), ordinal).ec == std::errc();
  return is_number && ordinal < candidates.size() ? std::optional(candidates[ordinal]) : std::nullopt;
}

bool mixed_models(const Machine& machine, const std::vector<int>& gpus) {
  return std::ranges::any_of(gpus,
                             [&](int index) { return machine.gpus[index].name != machine.gpus[gpus.front()].name; });
}

}  // namespace

VisibleGpus visible_gpus(const Machine& machine, const std::optional<std::string>& list, bool pci_order,
                         const std::vector<int>& lost) {
  const std::vector<int> candidates = accessible_gpus(machine);
  if (!list || candidates.empty()) return {.gpus = candidates, .cut_short = !lost.empty()};
  std::vector<int> numbered = candidates;
  for (const int ordinal : lost)
    numbered.insert(numbered.begin() + std::min<std::ptrdiff_t>(ordinal, std::ssize(numbered)), kLostGpu);
  VisibleGpus visible;
  bool by_ordinal = false;
  for (const std::string_view piece : base::split(*list, ',')) {
    const std::string_view entry = base::trim(piece);
    const bool is_uuid = entry.starts_with("GPU-") || entry.starts_with("MIG-");
    const auto gpu = is_uuid ? find_by_uuid(machine, candidates, entry) : find_by_ordinal(numbered, entry);
    // A lost GPU cannot be asked for its UUID, so an unknown one is taken to be its.
    if (gpu == kLostGpu || (!gpu && is_uuid && !lost.empty())) {
      visible.cut_short = true;
      break;
    }
    if (!gpu && is_uuid) {
      return {.unresolved = true,
              .warnings = {fmt::format("CUDA_VISIBLE_DEVICES names {}, which matches no single GPU here", entry)}};
    }
    if (!gpu) {
      if (!entry.empty() && entry != "-1") {
        visible.warnings.push_back(
            fmt::format("CUDA_VISIBLE_DEVICES={} ends at '{}', which is not one of the {} GPUs here", *list, entry,
                        numbered.size()));
      }
      break;
    }
    if (!entry.starts_with("MIG-") && std::ranges::count(visible.gpus, *gpu) != 0) {
      return {.warnings = {fmt::format("CUDA_VISIBLE_DEVICES={} repeats a GPU, so CUDA sees none", *list)}};
    }
    if (!is_uuid && entry.find_first_not_of("+0123456789") != std::string_view::npos) {
      visible.warnings.push_back(fmt::format(
          "CUDA_VISIBLE_DEVICES has '{}', of which CUDA reads only the first number: put a comma between each two GPUs",
          entry));
    }
    visible.gpus.push_back(*gpu);
    if (!visible.by_uuid.empty()) visible.by_uuid += ',';
    visible.by_uuid += is_uuid ? entry : machine.gpus[*gpu].uuid;
    by_ordinal = by_ordinal || !is_uuid;
  }
  if (by_ordinal && !pci_order && mixed_models(machine, candidates)) {
    visible.warnings.emplace_back(
        "this host mixes GPU models, so CUDA may not number them in PCI order: set CUDA_DEVICE_ORDER=PCI_BUS_ID, or "
        "put UUIDs in CUDA_VISIBLE_DEVICES");
  }
  return visible;
}

}  // namespace ringside::topology
