#include "tools/doctor/link_checks.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "platform/base/text.hpp"

namespace ringside::doctor {
namespace {

/// A rate below this share of another is lower by more than rounding.
constexpr double kSameRate = 0.9;

void check_training(const std::string& device, const topology::Attachment& at, double expected, bool may_idle,
                    Findings& findings) {
  if (!at.link_bandwidth || *at.link_bandwidth >= kSameRate * expected) return;
  const bool narrowed = at.lane_share < 1;
  const bool harmless = may_idle && at.link_capacity && !narrowed;
  const std::string message = fmt::format("the PCIe link of {} has trained below its speed{}: {:.1f} GB/s of {:.1f}",
                                          device, narrowed ? ", on too few lanes" : "", *at.link_bandwidth, expected);
  std::string fix = kMendPcie;
  if (may_idle && !narrowed) fix.insert(0, "an idle GPU slows its link, so look again under load; if it stays slow, ");
  findings.push_back({harmless ? Severity::kInfo : Severity::kWarning, message, fix});
}

/// A slot of an older generation is often the host's design. It is a fault if it gives less than `wanted`.
void check_slot(const std::string& device, const topology::Attachment& at, double wanted, Findings& findings) {
  if (!at.link_capacity || !at.card_capacity || *at.link_capacity >= kSameRate * *at.card_capacity) return;
  const bool narrow = at.slot_lane_share < 1;
  findings.push_back({narrow || *at.link_capacity < kSameRate * wanted ? Severity::kWarning : Severity::kInfo,
                      fmt::format("the PCIe slot of {} {} than the card: {:.1f} GB/s of {:.1f}", device,
                                  narrow ? "has fewer lanes" : "is slower", *at.link_capacity, *at.card_capacity),
                      "move the card to a better slot, or check the slot's speed and bifurcation in the firmware"});
}

/// The links that each of these has on a whole baseboard; 0 for other models.
int links_on_baseboard(const std::string& model) {
  if (model.starts_with("NVIDIA A100-SXM")) return 12;
  return model == "NVIDIA H100 80GB HBM3" || model == "NVIDIA H200" || model == "NVIDIA B200" ? 18 : 0;
}

/// Whether sound GPUs may differ like this: as a part of a mesh of eight, or as bridged pairs and one that is left
/// over.
bool may_be_uneven(const topology::Machine& machine, const std::map<int, std::vector<int>>& by_count, int gpus) {
  if (std::ranges::any_of(machine.gpu_links, [](const topology::GpuLink& link) { return !link.to; })) return false;
  if (gpus < 8 && by_count.rbegin()->first < 6) return true;
  const auto& [fewest, poorest] = *by_count.begin();
  return by_count.size() == 2 && fewest == 0 && poorest.size() == 1 && 2 * std::ssize(machine.gpu_links) == gpus - 1;
}

bool on_one_card(const topology::Nic& a, const topology::Nic& b) {
  return a.at.pci && b.at.pci && a.at.pci->domain == b.at.pci->domain && a.at.pci->bus == b.at.pci->bus &&
         a.at.pci->device == b.at.pci->device;
}

/// Whether a port that is down seems to have no cable: its card has another that is up, and no like card uses it.
bool is_spare(const topology::Nic& port, const std::vector<topology::Nic>& working) {
  const auto is_twin = [&](const topology::Nic& other) {
    return other.model == port.model && other.at.pci && port.at.pci && other.at.pci->function == port.at.pci->function;
  };
  return std::ranges::any_of(working, [&](const topology::Nic& other) { return on_one_card(port, other); }) &&
         std::ranges::none_of(working, is_twin);
}

}  // namespace

bool is_on_superchip(const topology::Gpu& gpu) {
  return std::ranges::any_of(base::words(gpu.name, " []"), [](std::string_view word) {
    return word == "GH200" || word == "GB200" || word == "GB300" || word == "GB10";
  });
}

int count_gpu_links(const topology::Machine& machine, int gpu) {
  int count = 0;
  for (const topology::GpuLink& link : machine.gpu_links) count += link.from == gpu || link.to == gpu ? link.count : 0;
  return count;
}

Findings check_pcie(const topology::Machine& machine, const LiveLinks& live) {
  Findings findings;
  for (int index = 0; index < std::ssize(machine.gpus); ++index) {
    const topology::Gpu& gpu = machine.gpus[index];
    if (is_on_superchip(gpu)) continue;
    // A description may not say what a link could do, but another GPU of the same model may show it.
    double best_link = 0;
    double best_slot = 0;
    for (const topology::Gpu& other : machine.gpus) {
      if (other.name != gpu.name) continue;
      best_link = std::max(best_link, other.at.link_bandwidth.value_or(0));
      best_slot = std::max(best_slot, other.at.link_capacity.value_or(0));
    }
    const std::string device = "GPU " + machine.gpu_label(index);
    check_training(device, gpu.at, gpu.at.link_capacity.value_or(best_link), !live.loaded_gpus.contains(index),
                   findings);
    check_slot(device, gpu.at, best_slot, findings);
  }
  for (const topology::Nic& nic : machine.nics) {
    if (!nic.up) continue;
    check_training("network card " + nic.name, nic.at, nic.at.link_capacity.value_or(0), false, findings);
    if (nic.rdma) check_slot("network card " + nic.name, nic.at, nic.bandwidth.value_or(0), findings);
  }
  return findings;
}

Findings check_nvlinks(const topology::Machine& machine, bool virtual_machine, const LiveLinks& live) {
  // The driver lists no links for a GPU that it withholds, and MIG turns them off.
  std::map<std::string, std::map<int, std::vector<int>>> models;
  for (int index = 0; index < std::ssize(machine.gpus); ++index) {
    const topology::Gpu& gpu = machine.gpus[index];
    if (gpu.accessible && gpu.instance_uuids.empty())
      models[gpu.name][count_gpu_links(machine, index)].push_back(index);
  }
  Findings findings;
  for (const auto& [model, by_count] : models) {
    int gpus = 0;
    for (const auto& [count, some] : by_count) gpus += static_cast<int>(some.size());
    // A guest that has a part of a baseboard may rightly have lost the links to the rest.
    const bool whole_board = live.nvlinks_listed && gpus >= (virtual_machine ? 8 : 4);
    const int most = by_count.rbegin()->first;
    const int full = std::max(most, whole_board ? links_on_baseboard(model) : 0);
    const bool harmless = full == most && may_be_uneven(machine, by_count, gpus);
    for (const auto& [count, some] : by_count) {
      if (count == full) continue;
      std::vector<std::string> labels;
      for (const int index : some) labels.push_back(machine.gpu_label(index));
      const bool is_amd = machine.gpus[some.front()].vendor == topology::Vendor::kAmd;
      findings.push_back(
          {harmless ? Severity::kInfo : Severity::kWarning,
           fmt::format("{} {} {}, where {} has {}", gpus_named(labels), some.size() == 1 ? "has" : "each have",
                       base::counted(count, is_amd ? "xGMI link" : "NVLink"),
                       full == most ? "another GPU of the host" : "this model", full),
           fmt::format("{}{}", harmless ? "that may be how they are wired; if not, " : "",
                       is_amd ? "see 'amd-smi xgmi' and dmesg" : kMendNvlinks)});
    }
  }
  return findings;
}

Findings check_rdma_ports(const topology::Machine& machine) {
  std::vector<topology::Nic> working;
  std::ranges::copy_if(machine.nics, std::back_inserter(working), [](const auto& nic) { return nic.rdma && nic.up; });
  Findings findings;
  for (const topology::Nic& port : machine.nics) {
    // A card with no name belongs to a guest, or to no driver.
    if (!port.rdma || (port.name.empty() && !port.up)) continue;
    const std::string name = port.name.empty() && port.at.pci ? port.at.pci->to_string() : port.name;
    if (!port.up && is_spare(port, working)) {
      note(findings, fmt::format("RDMA port {} is down, but another port of its card is up", name),
           fmt::format("nothing, if it is a spare; otherwise {}", kMendPort));
    } else if (!port.up) {
      warn(findings, fmt::format("RDMA port {} is down", name), kMendPort);
    } else if (port.bandwidth) {
      double best = 0;
      for (const topology::Nic& other : working) {
        if (other.model == port.model) best = std::max(best, other.bandwidth.value_or(0));
      }
      if (*port.bandwidth >= kSameRate * best) continue;
      warn(findings,
           fmt::format("RDMA port {} runs at {:g} Gbit/s, where another of its kind runs at {:g}", name,
                       8 * *port.bandwidth, 8 * best),
           kMendPort);
    }
  }
  return findings;
}

}  // namespace ringside::doctor
