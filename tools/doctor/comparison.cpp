#include "tools/doctor/comparison.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "platform/base/text.hpp"
#include "platform/base/units.hpp"
#include "tools/doctor/link_checks.hpp"

namespace ringside::doctor {
namespace {

constexpr const char* kFindCard = "look for it with lspci and in dmesg, and reseat or replace it";

void differs(Findings& findings, const std::string& own, const std::string& good, const std::string& fix) {
  warn(findings, fmt::format("{}, where the known good host has {}", own, good), fix);
}

/// Files from nvidia-smi and NCCL list no sockets, and not the CPUs and nodes that the host really has.
bool is_partial(const topology::Machine& machine) { return machine.sockets.empty(); }

double total_memory(const topology::Machine& machine) {
  double bytes = 0;
  for (const topology::NumaNode& node : machine.nodes)
    bytes += node.cpus.empty() ? 0 : static_cast<double>(node.memory_bytes);
  return bytes;
}

void compare_processors(const topology::Machine& host, const topology::Machine& good, Findings& findings) {
  if (is_partial(host) != is_partial(good) || host.all_cpus().empty() || good.all_cpus().empty()) return;
  if (host.all_cpus().size() < good.all_cpus().size()) {
    differs(findings, "it has " + base::counted(host.all_cpus().size(), "CPU"), std::to_string(good.all_cpus().size()),
            "look for offline CPUs with lscpu, and compare the firmware's setting for SMT");
  }
  const std::size_t nodes = host.nodes_of(host.all_cpus()).size();
  const std::size_t good_nodes = good.nodes_of(good.all_cpus()).size();
  if (nodes != good_nodes && nodes != 0 && good_nodes != 0) {
    differs(findings, "it has " + base::counted(nodes, "NUMA node"), std::to_string(good_nodes),
            "compare the firmware's settings for NPS, sub-NUMA clustering and interleaving");
  }
  // Kernels reserve different amounts, but one module of 32 is 3%.
  if (total_memory(host) > 0 && total_memory(host) < 0.975 * total_memory(good)) {
    differs(findings, fmt::format("it has {} of memory", base::bytes_text(total_memory(host))),
            base::bytes_text(total_memory(good)), "look for a missing module with 'dmidecode -t memory'");
  }
}

/// What a PCIe link gives under load; 0 if unknown.
double loaded_rate(const topology::Attachment& at) {
  return at.link_capacity ? *at.link_capacity * at.lane_share : at.link_bandwidth.value_or(0);
}

void compare_gpu(const topology::Machine& host, int index, const topology::Machine& good, int good_index,
                 Findings& findings) {
  const topology::Gpu& gpu = host.gpus[index];
  const topology::Gpu& model = good.gpus[good_index];
  const std::string name = "GPU " + host.gpu_label(index);
  if (!model.accessible) return;
  if (!gpu.accessible) {
    warn(findings, fmt::format("the driver does not offer {}, which it does on the known good host", name),
         "give the job every GPU, as with --gpus-per-node in Slurm; if it has them, look for the cause in dmesg");
    return;
  }
  // The driver, which also gives the UUID, has other names for a model than the PCI database has.
  if (!gpu.name.empty() && !model.name.empty() && gpu.uuid.empty() == model.uuid.empty() && gpu.name != model.name)
    differs(findings, fmt::format("{} is of the model {}", name, gpu.name), model.name,
            "fit the same model, or check this host against one of its own kind");
  const int links = count_gpu_links(host, index);
  const bool links_known =
      gpu.instance_uuids.empty() && (gpu.vendor == topology::Vendor::kNvidia || !host.gpu_links.empty());
  if (links_known && links < count_gpu_links(good, good_index)) {
    differs(findings,
            fmt::format("{} has {}", name,
                        base::counted(links, gpu.vendor == topology::Vendor::kAmd ? "xGMI link" : "NVLink")),
            std::to_string(count_gpu_links(good, good_index)), kMendNvlinks);
  }
  if (loaded_rate(gpu.at) > 0 && loaded_rate(gpu.at) < 0.9 * loaded_rate(model.at) && !is_on_superchip(gpu)) {
    differs(findings, fmt::format("{} has a PCIe link of {:.1f} GB/s", name, loaded_rate(gpu.at)),
            fmt::format("{:.1f}", loaded_rate(model.at)), kMendPcie);
  }
  if (gpu.at.numa_node && model.at.numa_node && gpu.at.numa_node != model.at.numa_node) {
    differs(findings, fmt::format("{} is on NUMA node {}", name, *gpu.at.numa_node),
            fmt::format("it on node {}", *model.at.numa_node),
            "compare the slots that the cards are in, and the firmware's NUMA settings");
  }
}

void compare_gpus(const topology::Machine& host, const topology::Machine& good, Findings& findings) {
  // Like hosts may give their GPUs other addresses, as clouds do, so GPUs go by their order where that can be done.
  const bool by_order = host.gpus.size() == good.gpus.size();
  std::vector<std::string> absent;
  for (int index = 0; index < std::ssize(good.gpus); ++index) {
    const auto& address = good.gpus[index].at.pci;
    const std::optional<int> own = by_order ? index : address ? host.find_gpu(*address) : std::nullopt;
    if (own) compare_gpu(host, *own, good, index, findings);
    if (!own && address) absent.push_back(good.gpu_label(index));
  }
  if (host.gpus.size() >= good.gpus.size()) return;
  const bool can_name = absent.size() == good.gpus.size() - host.gpus.size();
  findings.push_back(
      {Severity::kError,
       fmt::format("it has {}, where the known good host has {}{}", base::counted(host.gpus.size(), "GPU"),
                   good.gpus.size(), can_name ? ": it lacks " + gpus_named(absent) : ""),
       kFindCard});
}

/// A figure for each RDMA port that is up and has one, the highest first.
std::vector<double> of_working_ports(const topology::Machine& machine, double (*figure)(const topology::Nic&)) {
  std::vector<double> figures;
  for (const topology::Nic& nic : machine.nics) {
    if (nic.rdma && nic.up && figure(nic) > 0) figures.push_back(figure(nic));
  }
  std::ranges::sort(figures, std::greater());
  return figures;
}

/// Ports' names and addresses differ between like hosts, so the n-th fastest is compared with the n-th fastest.
void compare_ports(const topology::Machine& host, const topology::Machine& good, Findings& findings) {
  // Those files do not say which ports are down either.
  const bool states_known = is_partial(host) == is_partial(good);
  const auto ports = [&](const topology::Machine& machine) {
    return std::ranges::count_if(machine.nics,
                                 [&](const topology::Nic& nic) { return nic.rdma && (nic.up || !states_known); });
  };
  if (ports(host) < ports(good)) {
    differs(findings, fmt::format("it has {}{}", base::counted(ports(host), "RDMA port"), states_known ? " up" : ""),
            std::to_string(ports(good)), fmt::format("{}; if a card is missing, {}", kMendPort, kFindCard));
    return;
  }
  const auto compare = [&](double (*figure)(const topology::Nic&), const char* what, const char* unit,
                           const char* fix) {
    const std::vector<double> own = of_working_ports(host, figure);
    const std::vector<double> wanted = of_working_ports(good, figure);
    const auto [low, high] = std::ranges::mismatch(own, wanted, [](double a, double b) { return a >= 0.9 * b; });
    if (low != own.end() && high != wanted.end())
      differs(findings, fmt::format("{} {:.4g} {}", what, *low, unit), fmt::format("{:.4g}", *high), fix);
  };
  compare([](const topology::Nic& nic) { return 8 * nic.bandwidth.value_or(0); }, "an RDMA port runs at", "Gbit/s",
          kMendPort);
  compare([](const topology::Nic& nic) { return loaded_rate(nic.at); }, "an RDMA card has a PCIe link of", "GB/s",
          kMendPcie);
}

}  // namespace

Findings compare_machines(const topology::Machine& host, const topology::Machine& good) {
  Findings findings;
  compare_gpus(host, good, findings);
  compare_ports(host, good, findings);
  compare_processors(host, good, findings);
  return findings;
}

void excuse_shared(Findings& findings, const Findings& of_good_host) {
  for (Finding& finding : findings) {
    if (!is_problem(finding) ||
        std::ranges::find(of_good_host, finding.message, &Finding::message) == of_good_host.end())
      continue;
    finding.severity = Severity::kInfo;
    finding.message += " (as on the known good host)";
  }
}

}  // namespace ringside::doctor
