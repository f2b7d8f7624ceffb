#include "tools/predict/systems.hpp"

#include <fmt/format.h>

#include <array>

#include <ringside/error.hpp>

#include "platform/base/text.hpp"

namespace ringside::predict {
namespace {

/// Two sockets, with the GPUs and the cards spread evenly over the PCIe switches.
struct System {
  const char* name;
  int generation;
  int gpus;
  /// Of each GPU.
  int nvlinks;
  bool has_nvswitch;
  int pcie_switches;
  double pcie_transfer_rate;
  int cards;
  double card_gbit;
  /// An Intel model number, or 0 for AMD.
  int cpu_model;
};

constexpr std::array kSystems{
    System{"dgx-1p", 60, 8, 4, false, 4, 8, 4, 100, 0x4f},    System{"dgx-1v", 70, 8, 6, false, 4, 8, 4, 100, 0x4f},
    System{"dgx-2", 70, 16, 6, true, 8, 8, 8, 100, 0x55},     System{"pcie-v100", 70, 8, 0, false, 2, 8, 1, 100, 0x55},
    System{"dgx-a100", 80, 8, 12, true, 4, 16, 8, 200, 0},    System{"dgx-h100", 90, 8, 18, true, 8, 32, 8, 400, 0x8f},
    System{"dgx-b200", 100, 8, 18, true, 8, 32, 8, 400, 0xcf}};

topology::Attachment attachment(const System& system, int pcie_switch) {
  return {.numa_node = pcie_switch * 2 / system.pcie_switches,
          .path = {fmt::format("{}", pcie_switch), fmt::format("{}.0", pcie_switch)},
          .link_bandwidth = topology::pcie_bandwidth(system.pcie_transfer_rate, 16)};
}

/// Two fully joined fours, and a link from each GPU to its opposite. Six links double one cycle through them all.
void join_cube_mesh(topology::Machine& machine, int nvlinks) {
  for (int from = 0; from < 8; ++from) {
    for (int to = from + 1; to < 8; ++to) {
      if (from / 4 == to / 4 || to == from + 4) machine.link_gpus(from, to, 1);
    }
  }
  constexpr std::array kDoubled{0, 3, 2, 1, 5, 6, 7, 4};
  for (std::size_t step = 0; nvlinks == 6 && step < kDoubled.size(); ++step)
    machine.link_gpus(kDoubled[step], kDoubled[(step + 1) % kDoubled.size()], 2);
}

topology::Machine machine_of(const System& system) {
  topology::Machine machine{.cpu_vendor = system.cpu_model == 0 ? "AuthenticAMD" : "GenuineIntel",
                            .cpu_model = system.cpu_model};
  for (int gpu = 0; gpu < system.gpus; ++gpu) {
    machine.gpus.push_back(
        {.at = attachment(system, gpu * system.pcie_switches / system.gpus), .generation = system.generation});
    if (system.has_nvswitch) machine.link_gpus(gpu, std::nullopt, system.nvlinks);
  }
  if (!system.has_nvswitch && system.nvlinks > 0) join_cube_mesh(machine, system.nvlinks);
  for (int card = 0; card < system.cards; ++card) {
    machine.nics.push_back({.at = attachment(system, card * system.pcie_switches / system.cards),
                            .rdma = true,
                            .bandwidth = system.card_gbit / 8});
  }
  return machine;
}

}  // namespace

std::vector<std::string> system_names() {
  std::vector<std::string> names;
  names.reserve(kSystems.size() + 1);
  for (const System& system : kSystems) names.emplace_back(system.name);
  names.emplace_back("cpu");
  return names;
}

topology::Machine system_named(const std::string& name) {
  if (name == "cpu") return {};
  for (const System& system : kSystems) {
    if (name == system.name) return machine_of(system);
  }
  throw InputError(
      fmt::format("there is no system '{}'; there are {}", base::excerpt(name), fmt::join(system_names(), ", ")));
}

}  // namespace ringside::predict
