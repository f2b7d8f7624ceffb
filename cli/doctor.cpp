#include <algorithm>
#include <array>

#include <ringside/error.hpp>

#include "cli/commands.hpp"
#include "cli/placement_options.hpp"
#include "platform/base/json.hpp"
#include "platform/base/processes.hpp"
#include "platform/base/table.hpp"
#include "tools/doctor/checkup.hpp"
#include "tools/doctor/guest_alignment.hpp"

namespace ringside::cli {
namespace {

using nlohmann::json;

/// By `Severity`.
constexpr std::array kSeverities{"error", "warning", "info"};

/// A domain for `--align` to fill, when it is given none. Each GPU gets 8 vCPUs and 32 GiB.
base::Source blank_domain(std::size_t gpus) {
  return {"a new domain",
          fmt::format("<domain type='kvm'><name>gpu-guest</name><memory unit='GiB'>{}</memory><vcpu>{}</vcpu>"
                      "<os><type machine='q35'>hvm</type></os><features><acpi/></features>"
                      "<cpu mode='host-passthrough'/></domain>",
                      32 * gpus, std::max<std::size_t>(1, 8 * gpus))};
}

std::vector<int> chosen_gpus(const topology::Machine& host, const std::string& list) {
  std::vector<int> gpus;
  if (list.empty()) return gpus;
  for (const std::string_view item : base::split(list, ',')) {
    const auto address = topology::PciAddress::parse(item);
    const int gpu = (address ? host.find_gpu(*address) : base::parse_integer(base::trim(item))).value_or(-1);
    if (gpu < 0 || gpu >= std::ssize(host.gpus)) {
      throw InputError(
          fmt::format("--gpus: '{}' is not the index or address of one of the host's {} GPUs", item, host.gpus.size()));
    }
    gpus.push_back(gpu);
  }
  return gpus;
}

int align(const doctor::CheckupRequest& request, const std::string& list, const std::optional<topology::CpuSet>& cpus) {
  if (request.libvirt_file.empty() && list.empty())
    throw InputError("--align needs a domain (--libvirt), or the GPUs for a new one (--gpus)");
  topology::Machine host = launcher::load_host(request.machine_file, launcher::read_environment()).machine;
  host.allowed_cpus = host.allowed_cpus & cpus.value_or(host.allowed_cpus);
  const std::vector<int> gpus = chosen_gpus(host, list);
  const base::Source domain =
      request.libvirt_file.empty() ? blank_domain(gpus.size()) : base::Source::load(request.libvirt_file);
  const doctor::AlignedGuest aligned = doctor::align_guest(base::Xml(domain), host, gpus);
  print_warnings(aligned.notes);
  fmt::print("{}", aligned.xml);
  return 0;
}

std::string json_of(const doctor::Checkup& checkup) {
  json document{{"version", 1}, {"findings", json::array()}, {"processes", json::array()}};
  for (const doctor::Finding& finding : checkup.findings) {
    document["findings"].push_back({{"severity", kSeverities[static_cast<std::size_t>(finding.severity)]},
                                    {"message", finding.message},
                                    {"fix", finding.fix}});
  }
  for (const doctor::ProcessState& process : checkup.processes) {
    json pages = json::object();
    for (const auto& [node, bytes] : process.bytes_by_node) pages[std::to_string(node)] = bytes;
    document["processes"].push_back(
        {{"pid", process.pid}, {"name", process.name}, {"cpus", process.cpus.to_string()}, {"bytes_by_node", pages}});
  }
  return base::json_text(document);
}

std::string text_of(const doctor::Checkup& checkup) {
  base::Table table({"pid", "name", "cpus", "memory"});
  for (const doctor::ProcessState& process : checkup.processes) {
    std::string pages;
    for (const auto& [node, bytes] : process.bytes_by_node) {
      pages += fmt::format("{}{:.1f} MB on node {}", pages.empty() ? "" : ", ", static_cast<double>(bytes) / 1e6, node);
    }
    table.add({std::to_string(process.pid), process.name, process.cpus.to_string(), pages});
  }
  std::string text = checkup.processes.empty() ? "" : table.to_string() + '\n';
  for (const doctor::Finding& finding : checkup.findings) {
    text += fmt::format("{}: {}\n  fix: {}\n", kSeverities[static_cast<std::size_t>(finding.severity)],
                        base::printable(finding.message), finding.fix);
  }
  return checkup.findings.empty() ? text + "No problems found.\n" : text;
}

}  // namespace

int doctor_command(const Arguments& arguments) {
  doctor::CheckupRequest request;
  std::string gpus;
  std::optional<topology::CpuSet> cpus;
  bool aligning = false;
  bool as_json = false;
  Command command("doctor",
                  "Finds what would slow training down on a host, in a virtual machine or in a running job, and says "
                  "how to fix it.",
                  "ringside doctor --libvirt guest.xml");
  command.refuse_repeats();  // Or a second file would pass for checked.
  command.text("--machine", "FILE", request.machine_file, kMachineHelp);
  command.text("--nccl-topology", "FILE", request.nccl_file,
               "Check this NCCL topology file too (default: the one that NCCL would use)");
  command.integer("--pid", 1, request.pid, "Audit this process and those below it, instead of the host");
  command.text("--libvirt", "FILE", request.libvirt_file,
               "Audit this libvirt domain against the host, instead of the host itself");
  command.flag("--align", aligning, "Print the domain, or a new one, with its vCPUs, memory and GPUs aligned");
  command.text("--gpus", "LIST", gpus, "For --align: the GPUs' indices or PCI addresses (default: the domain's own)");
  command.option("--cpus", "LIST", "For --align: the host's CPUs that the guest may take (default: any)",
                 [&](const std::string& given) {
                   return (cpus = topology::CpuSet::parse_list(given)) ? "" : "a list such as 8-15,56-63";
                 });
  command.flag("--json", as_json, "Print JSON");
  if (!command.parse(arguments)) return 0;
  if (aligning && (as_json || request.pid))
    throw InputError("--align prints XML, and does not go with --json or --pid");
  if (aligning) return align(request, gpus, cpus);
  if (!gpus.empty() || cpus) throw InputError("--gpus and --cpus go with --align");

  const doctor::Checkup checkup = doctor::examine(request);
  const std::string heading =
      !as_json && launcher::read_environment().world_size > 1 ? fmt::format("On {}:\n", base::this_host()) : "";
  fmt::print("{}{}", heading, as_json ? json_of(checkup) : text_of(checkup));
  return checkup.findings.empty() || checkup.findings.front().severity == doctor::Severity::kInfo ? 0 : 1;
}

}  // namespace ringside::cli
