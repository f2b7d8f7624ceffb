
#include "cli/commands.hpp"
#include "cli/placement_options.hpp"
#include "platform/topology/machine/formats/machine_file.hpp"
#include "platform/topology/machine/formats/machine_view.hpp"
#include "platform/topology/machine/formats/nccl_xml.hpp"

namespace ringside::cli {
namespace {

struct TopoOptions {
  std::string machine;
  std::string (*view)(const topology::Machine&) = topology::machine_text;
};

int show_machine(TopoOptions& options) {
  const launcher::Host host = launcher::load_host(options.machine, launcher::read_environment());
  print_warnings(host.warnings);
  if (!host.nvml.error.empty()) print_warnings({fmt::format("NVIDIA's driver does not work ({})", host.nvml.error)});
  if (!host.nvml.lost.empty()) print_warnings({topology::describe_lost(host.nvml)});
  fmt::print("{}", options.view(host.machine));
  return 0;
}

}  // namespace

void add_topo(CLI::App& root) {
  CLI::App& app = add_command(root, "topo", "Show a machine's CPUs, memory, GPUs, network cards and links",
                              "ringside topo --svg > host.svg");
  TopoOptions& options = on_run(app, show_machine);
  const auto add_view = [&](const char* name, decltype(options.view) view, const char* help) {
    return app.add_flag_callback(
        name, [&options, view] { options.view = view; }, help);
  };
  add_text(app, "--machine", "FILE", options.machine, kMachineHelp);
  CLI::Option* as_json = add_view("--json", topology::machine_json, "Print JSON, which --machine reads back");
  CLI::Option* svg = add_view("--svg", topology::machine_svg, "Print a picture")->excludes(as_json);
  add_view("--nccl", topology::nccl_topology_xml, "Print a file for NCCL_TOPO_FILE")->excludes(as_json, svg);
}

}  // namespace ringside::cli
