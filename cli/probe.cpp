
#include <ringside/error.hpp>

#include "cli/commands.hpp"
#include "cli/placement_options.hpp"
#include "platform/base/output_file.hpp"
#include "platform/base/table.hpp"
#include "platform/topology/machine/formats/machine_file.hpp"
#include "platform/topology/machine/overlay.hpp"
#include "platform/topology/placement/visible_gpus.hpp"
#include "tools/bench/copy_bench.hpp"

namespace ringside::cli {
namespace {

struct ProbeOptions {
  std::string out;
  bench::CopyBenchOptions copying{.copies = 8};
};

int probe_gpus(ProbeOptions& options) {
  launcher::Environment environment = launcher::read_environment();
  const std::string file = options.out.empty() ? environment.saved_machine_file : options.out;
  if (environment.local_size > 1) throw InputError("probe needs the host to itself: run it once on each host");

  environment.machine_file = environment.saved_machine_file = "";
  const launcher::Host host = launcher::discover_host(environment, true);
  topology::Machine machine = host.machine;
  // The saved description would lack that GPU once it is back.
  if (!host.nvml.lost.empty()) throw Error(topology::describe_lost(host.nvml) + ": reboot before probing");
  const std::vector<int> gpus = launcher::visible_gpus(host, environment).gpus;
  if (host.nvml.driver != topology::NvmlAnswer::Driver::kWorking || gpus.empty()) {
    throw Error("there is nothing to probe: no NVIDIA GPU with a working driver is visible");
  }
  base::check_outputs({{"--out", file}});
  std::vector<int> nodes;
  std::vector<std::string> headings{"GPU"};
  for (const topology::NumaNode& node : machine.nodes) {
    if (!node.usable_memory || node.cpus.empty()) continue;
    nodes.push_back(node.id);
    headings.push_back(fmt::format("GB/s from node {}", node.id));
  }
  headings.emplace_back("beside CPUs");
  base::Table table(headings);
  for (const int index : gpus) {
    topology::Gpu& gpu = machine.gpus[index];
    std::vector<std::string> row{machine.gpu_label(index)};
    fmt::print(stderr, "Probing GPU {}\n", row.front());
    for (const auto& [node, rate] : bench::pinned_rates(Device::cuda(row.front()), nodes, options.copying)) {
      gpu.measured_bandwidth[node] = rate / 1e9;
      row.push_back(fmt::format("{:.2f}", rate / 1e9));
    }
    topology::locate_by_bandwidth(machine, gpu);
    row.push_back(gpu.at.cpus.empty() ? "unknown: no node is clearly faster" : gpu.at.cpus.to_string());
    table.add(row);
  }
  base::write_results({.files = {{file, topology::machine_json(machine)}}, .printed = table.to_string()});
  fmt::print("Saved to {}\n", file);
  return 0;
}

}  // namespace

void add_probe(CLI::App& root) {
  CLI::App& app =
      add_command(root, "probe",
                  "Measure copies from each NUMA node to each GPU, and save where that shows the GPUs to be\n"
                  "From the default file, later commands on this host use it by themselves.",
                  "ringside probe");
  ProbeOptions& options = on_run(app, probe_gpus);
  add_text(app, "--out", "FILE", options.out,
           "Where to save the description (default: ~/.config/ringside/machine-HOST.json)");
  add_quantity(app, "--size", kBufferSize, options.copying.bytes, "Bytes in one copy");
}

}  // namespace ringside::cli
