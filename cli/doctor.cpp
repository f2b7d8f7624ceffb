#include <algorithm>

#include <ringside/error.hpp>

#include "cli/acceptance_options.hpp"
#include "cli/commands.hpp"
#include "cli/placement_options.hpp"
#include "platform/base/json.hpp"
#include "platform/base/plugin.hpp"
#include "platform/base/processes.hpp"
#include "platform/base/table.hpp"
#include "runtime/launcher/process.hpp"
#include "tools/doctor/checkup.hpp"
#include "tools/doctor/guest_alignment.hpp"

namespace ringside::cli {
namespace {

using nlohmann::json;

struct DoctorOptions : doctor::CheckupRequest {
  bool align = false;
  std::string gpus;
  std::optional<topology::CpuSet> cpus;
  AcceptanceOptions acceptance;
  std::vector<const CLI::Option*> for_worker;
};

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

int align(const DoctorOptions& options) {
  if (options.libvirt_file.empty() && options.gpus.empty())
    throw InputError("--align needs a domain (--libvirt), or the GPUs for a new one (--gpus)");
  topology::Machine host = launcher::load_host(options.machine_file, launcher::read_environment()).machine;
  host.allowed_cpus = host.allowed_cpus & options.cpus.value_or(host.allowed_cpus);
  const std::vector<int> gpus = chosen_gpus(host, options.gpus);
  const base::Source domain =
      options.libvirt_file.empty() ? blank_domain(gpus.size()) : base::Source::load(options.libvirt_file);
  const doctor::AlignedGuest aligned = doctor::align_guest(base::Xml(domain), host, gpus);
  print_warnings(aligned.notes);
  fmt::print("{}", aligned.xml);
  return 0;
}

std::vector<std::string> gpus_of(const doctor::ProcessState& process) {
  std::vector<std::string> gpus;
  gpus.reserve(process.gpus.size());
  for (const topology::PciAddress& gpu : process.gpus) gpus.push_back(gpu.to_string());
  return gpus;
}

std::string json_of(const doctor::Checkup& checkup) {
  json document{{"version", 1}, {"findings", checkup.findings}, {"processes", json::array()}};
  for (const doctor::ProcessState& process : checkup.processes) {
    json pages = json::object();
    for (const auto& [node, bytes] : process.bytes_by_node) pages[std::to_string(node)] = bytes;
    document["processes"].push_back({{"pid", process.pid},
                                     {"name", process.name},
                                     {"cpus", process.cpus.to_string()},
                                     {"bytes_by_node", pages},
                                     {"gpus", gpus_of(process)}});
  }
  return base::json_text(document);
}

std::string text_of(const doctor::Checkup& checkup) {
  base::Table table({"pid", "name", "cpus", "memory", "gpus"});
  for (const doctor::ProcessState& process : checkup.processes) {
    std::string pages;
    for (const auto& [node, bytes] : process.bytes_by_node) {
      pages += fmt::format("{}{:.1f} MB on node {}", pages.empty() ? "" : ", ", static_cast<double>(bytes) / 1e6, node);
    }
    table.add({std::to_string(process.pid), process.name, process.cpus.to_string(), pages,
               fmt::to_string(fmt::join(gpus_of(process), ", "))});
  }
  std::string text = checkup.processes.empty() ? "" : table.to_string() + '\n';
  for (const doctor::Finding& finding : checkup.findings) text += doctor::finding_text(finding);
  return checkup.findings.empty() ? text + "No problems found.\n" : text;
}

/// Measuring needs MPI and the GPUs, which only the worker has.
[[noreturn]] void accept_in_worker(const DoctorOptions& options) {
  if (!options.nccl_file.empty())
    throw InputError("--expect checks the NCCL topology file that NCCL would load: name it in NCCL_TOPO_FILE");
  const launcher::Environment environment = launcher::read_environment();
  if (environment.world_size > 1 && !environment.has_mpi)
    throw InputError("--expect needs MPI to compare the hosts: use Open MPI's mpirun, or srun --mpi=pmix");
  Arguments command{base::installation() / "libexec" / "ringside-worker", "doctor"};
  launcher::extend(command, as_arguments(options.for_worker));
  launcher::replace_process(command);
}

int run_doctor(DoctorOptions& options) {
  if (options.align) return align(options);
  options.expected_file = options.acceptance.expected_file;
  if (!options.expected_file.empty() && options.machine_file.empty()) accept_in_worker(options);
  const doctor::Checkup checkup = doctor::examine(options);
  const bool as_json = options.acceptance.as_json;
  const std::string heading =
      !as_json && launcher::read_environment().world_size > 1 ? fmt::format("On {}:\n", base::this_host()) : "";
  fmt::print("{}{}", heading, as_json ? json_of(checkup) : text_of(checkup));
  return std::ranges::any_of(checkup.findings, doctor::is_problem) ? 1 : 0;
}

}  // namespace

void add_doctor(CLI::App& root) {
  CLI::App& app =
      add_command(root, "doctor", "Find what slows a host, a virtual machine or a running job, and say how to fix it",
                  "ringside doctor --libvirt guest.xml");
  DoctorOptions& options = on_run(app, run_doctor);
  app.option_defaults()->multi_option_policy(
      CLI::MultiOptionPolicy::Throw);  // Otherwise a second file would pass for checked.
  add_text(app, "--machine", "FILE", options.machine_file, kMachineHelp);
  add_text(app, "--nccl-topology", "FILE", options.nccl_file,
           "Check this NCCL topology file too (default: the one that NCCL would use)");
  add_integer(app, "--pid", 1, options.pid, "Audit this process and those below it, instead of the host");
  add_text(app, "--libvirt", "FILE", options.libvirt_file,
           "Audit this libvirt domain against the host, instead of the host itself");
  options.for_worker = options.acceptance.add_to(app);
  app.get_option("--expect")->excludes("--pid", "--libvirt");
  app.get_option("--machine")->excludes("--drain", "--size", "--seconds");
  app.add_flag("--align", options.align, "Print the domain, or a new one, with its vCPUs, memory and GPUs aligned")
      ->excludes("--json", "--pid", "--expect");
  add_text(app, "--gpus", "LIST", options.gpus,
           "For --align: the GPUs' indices or PCI addresses (default: the domain's own)")
      ->needs("--align");
  const auto read_cpus = [&options](const std::string& list) {
    options.cpus = topology::CpuSet::parse_list(list);
    return options.cpus.has_value();
  };
  add_checked(app, "--cpus", "LIST", "For --align: the host's CPUs that the guest may take (default: any)",
              "a list such as 8-15,56-63", read_cpus)
      ->needs("--align");
}

}  // namespace ringside::cli
