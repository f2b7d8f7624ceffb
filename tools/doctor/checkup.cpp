#include "tools/doctor/checkup.hpp"

#include <algorithm>

#include <ringside/error.hpp>

#include "platform/topology/machine/formats/machine_file.hpp"
#include "runtime/launcher/rank_placement.hpp"
#include "tools/doctor/guest_audit.hpp"
#include "tools/doctor/machine_checks.hpp"

namespace ringside::doctor {
namespace {

Findings check_nccl_file(const base::Source& source, const topology::Machine* machine) {
  const base::Xml xml(source);
  return check_nccl_topology(topology::read_nccl_topology(xml), source.name(), machine);
}

Findings check_this_host(const launcher::Host& host, const launcher::Environment& environment) {
  const HostSettings settings = read_host_settings();
  topology::Machine machine = host.machine;
  machine.allowed_cpus = host.masks.own;
  Findings findings = check_machine(machine, settings.virtual_machine);
  append(findings, check_settings(machine, settings));
  if (!host.nvml.error.empty()) {
    findings.push_back({Severity::kError, "NVIDIA's driver does not work (" + host.nvml.error + ")",
                        "reload its kernel modules, or reboot"});
  }
  if (!host.nvml.lost.empty()) {
    findings.push_back({Severity::kError, topology::describe_lost(host.nvml),
                        "reboot, and look for its Xid in dmesg; until then NCCL may not start on this host"});
  }
  for (const std::string& warning : host.warnings)
    warn(findings, warning, "make the description again with 'ringside probe'");
  for (const std::string& warning : launcher::visible_gpus(host, environment).warnings) {
    warn(findings, warning, "name GPUs by the UUIDs that 'ringside topo --json' shows");
  }
  if (!environment.rebinding_variable.empty()) {
    warn(findings, environment.rebinding_variable + " is set, so OpenMP may confine a whole rank to one CPU",
         "unset " + environment.rebinding_variable);
  }
  return findings;
}

/// The file that NCCL would load. That it cannot be read is a finding too.
Findings check_default_nccl_file(const std::string& file, const topology::Machine& machine) {
  try {
    return check_nccl_file(base::Source::load(file), &machine);
  } catch (const InputError& error) {
    return {{Severity::kError, std::string("the NCCL topology file is unusable: ") + error.what(),
             "correct it, or unset NCCL_TOPO_FILE"}};
  }
}

}  // namespace

Checkup examine(const CheckupRequest& request) {
  const bool is_live = request.machine_file.empty();
  Checkup checkup;
  // An NCCL file that contradicts itself is no machine, and that is what there is to say about it.
  if (!is_live && std::filesystem::is_regular_file(request.machine_file)) {
    const base::Source source = base::Source::load(request.machine_file);
    if (topology::is_nccl_topology(source)) checkup.findings = check_nccl_file(source, nullptr);
    if (!checkup.findings.empty()) return checkup;
  }
  const launcher::Environment environment = launcher::read_environment();
  const launcher::Host host = launcher::load_host(request.machine_file, environment);
  if (request.pid) checkup.processes = read_job(*request.pid);
  for (const ProcessState& process : checkup.processes) append(checkup.findings, check_process(host.machine, process));
  if (!request.libvirt_file.empty()) {
    const base::Source domain = base::Source::load(request.libvirt_file);
    append(checkup.findings, check_guest(read_guest(base::Xml(domain)), host.machine));
  }
  const bool of_the_host = !request.pid && request.libvirt_file.empty();
  if (of_the_host)
    append(checkup.findings, is_live ? check_this_host(host, environment) : check_machine(host.machine, false));
  if (of_the_host && host.machine.gpus.empty()) {
    checkup.findings.push_back(
        {Severity::kInfo, "no GPU was found, so none was checked",
         is_live ? "if the host has some, look for them with lspci"
                 : "if the host has some, describe it with 'ringside topo --json' or 'lstopo --whole-io'"});
  }
  if (!request.nccl_file.empty()) {
    append(checkup.findings, check_nccl_file(base::Source::load(request.nccl_file), &host.machine));
  } else if (of_the_host && !environment.nccl_topology_file.empty()) {
    append(checkup.findings, check_default_nccl_file(environment.nccl_topology_file, host.machine));
  }
  std::ranges::stable_sort(checkup.findings, {}, &Finding::severity);
  return checkup;
}

}  // namespace ringside::doctor
