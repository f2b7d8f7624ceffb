#include <ringside/error.hpp>

#include "cli/commands.hpp"
#include "cli/placement_options.hpp"
#include "platform/topology/machine/formats/machine_file.hpp"
#include "platform/topology/machine/formats/machine_view.hpp"
#include "platform/topology/machine/formats/nccl_xml.hpp"

namespace ringside::cli {

int topo_command(const Arguments& arguments) {
  std::string file;
  bool json = false;
  bool svg = false;
  bool nccl = false;
  Command command(
      "topo", "Shows the sockets, NUMA nodes, PCIe switches, GPUs, network cards and NVLinks of this host or a file.",
      "ringside topo --svg > host.svg");
  command.text("--machine", "FILE", file, kMachineHelp);
  command.flag("--json", json, "Print JSON, which --machine reads back");
  command.flag("--svg", svg, "Print a picture");
  command.flag("--nccl", nccl, "Print a file for NCCL_TOPO_FILE");
  if (!command.parse(arguments)) return 0;
  if ((json && svg) || (nccl && (json || svg))) throw InputError("give only one of --json, --svg and --nccl");

  const launcher::Host host = launcher::load_host(file, launcher::read_environment());
  print_warnings(host.warnings);
  if (!host.nvml.error.empty()) print_warnings({fmt::format("NVIDIA's driver does not work ({})", host.nvml.error)});
  if (!host.nvml.lost.empty()) print_warnings({topology::describe_lost(host.nvml)});
  fmt::print("{}", (json   ? topology::machine_json
                    : svg  ? topology::machine_svg
                    : nccl ? topology::nccl_topology_xml
                           : topology::machine_text)(host.machine));
  return 0;
}

}  // namespace ringside::cli
