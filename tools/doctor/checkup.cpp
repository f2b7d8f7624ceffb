#include "tools/doctor/checkup.hpp"

#include <algorithm>

#include <ringside/error.hpp>

#include "platform/topology/machine/formats/machine_file.hpp"
#include "tools/doctor/comparison.hpp"
#include "tools/doctor/gpu_health.hpp"
#include "tools/doctor/guest_audit.hpp"
#include "tools/doctor/machine_checks.hpp"
#include "tools/doctor/peer_traffic.hpp"

namespace ringside::doctor {
namespace {

Findings check_nccl_file(const base::Source& source, const topology::Machine* machine) {
  const base::Xml xml(source);
  return check_nccl_topology(topology::read_nccl_topology(xml), source.name(), machine);
}

/// The same machine, for a job that may use all of it.
topology::Machine without_cpuset(topology::Machine machine) {
  machine.allowed_cpus = machine.all_cpus();
  for (topology::NumaNode& node : machine.nodes)
    node.usable_memory = node.usable_memory || (node.memory_bytes != 0 && !node.cpus.empty());
  return machine;
}

Findings check_against(const topology::Machine& machine, const topology::Machine& good, bool virtual_machine,
                       const LiveLinks& live) {
  Findings own = check_machine(without_cpuset(machine), virtual_machine, live);
  excuse_shared(own, check_machine(without_cpuset(good), virtual_machine,
                                   {.nvlinks_listed = live.nvlinks_listed && !good.gpu_links.empty()}));
  Findings findings = compare_machines(machine, good);
  append(findings, own);
  return findings;
}

/// `good` is a known good host, if there is one.
Findings check_this_host(const launcher::Host& host, const topology::Machine* good, const std::set<int>& loaded_gpus) {
  const HostSettings settings = read_host_settings();
  topology::Machine machine = live_machine(host);
  machine.allowed_cpus = host.masks.own;
  LiveLinks live{.nvlinks_listed = host.nvml.driver == topology::NvmlAnswer::Driver::kWorking,
                 .loaded_gpus = loaded_gpus};
  Findings findings;
  for (const auto& [index, health] : read_gpu_health(machine)) {
    append(findings, check_gpu_health(machine.gpu_label(index), health));
    if (health.is_at_work()) live.loaded_gpus.insert(index);
  }
  append(findings, good != nullptr ? check_against(machine, *good, settings.virtual_machine, live)
                                   : check_machine(machine, settings.virtual_machine, live));
  if (!settings.virtual_machine) append(findings, check_peer_traffic(machine));
  append(findings, check_settings(machine, settings));
  if (!host.nvml.error.empty()) {
    findings.push_back({Severity::kError, "NVIDIA's driver does not work (" + host.nvml.error + ")",
                        "reload its kernel modules, or reboot"});
  }
  if (!host.nvml.lost.empty()) {
    findings.push_back({Severity::kError, topology::describe_lost(host.nvml),
                        "reboot, and look for its Xid in dmesg; until then NCCL may not start on this host"});
  }
  return findings;
}

Findings check_this_job(const launcher::Host& host, const launcher::Environment& environment) {
  Findings findings;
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
  if (request.pid) checkup.processes = read_job(*request.pid, host.machine);
  for (const ProcessState& process : checkup.processes) append(checkup.findings, check_process(host.machine, process));
  const auto has_gpu = [](const ProcessState& process) { return !process.gpus.empty(); };
  if (request.pid && !host.nvml.gpus.empty() && std::ranges::none_of(checkup.processes, has_gpu)) {
    note(checkup.findings, "the driver lists none of these processes on a GPU",
         "if one does use a GPU, run this outside its container, since the driver may know it by the host's pid");
  }
  if (!request.libvirt_file.empty()) {
    const base::Source domain = base::Source::load(request.libvirt_file);
    append(checkup.findings, check_guest(read_guest(base::Xml(domain)), host.machine));
  }
  const bool of_the_host = !request.pid && request.libvirt_file.empty();
  if (of_the_host && is_live) {
    append(checkup.findings, check_this_host(host, nullptr, {}));
    append(checkup.findings, check_this_job(host, environment));
  } else if (!request.expected_file.empty()) {
    const topology::Machine good = topology::read_machine(base::Source::load(request.expected_file));
    append(checkup.findings, check_against(host.machine, good, false, {}));
  } else if (of_the_host) {
    append(checkup.findings, check_machine(host.machine, false));
  }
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

topology::Machine live_machine(const launcher::Host& host) {
  topology::Machine machine = host.machine;
  if (host.nvml.driver == topology::NvmlAnswer::Driver::kWorking) machine.gpu_links.clear();
  topology::merge_nvml(machine, host.nvml);
  return machine;
}

Findings examine_against(const launcher::Host& host, const launcher::Environment& environment,
                         const topology::Machine& good, const std::set<int>& loaded_gpus) {
  Findings findings = check_this_host(host, &good, loaded_gpus);
  if (!environment.nccl_topology_file.empty())
    append(findings, check_default_nccl_file(environment.nccl_topology_file, host.machine));
  return findings;
}

}  // namespace ringside::doctor
