#include "tools/doctor/machine_checks.hpp"

#include <fmt/format.h>
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <fstream>

#include "platform/base/text.hpp"
#include "platform/topology/placement/binding.hpp"

namespace ringside::doctor {
namespace {

constexpr const char* kAlignGuest =
    "to show it to the guest with a pxb-pcie root for each node, on the hypervisor, run 'ringside doctor --libvirt "
    "DOMAIN.xml --align'";
constexpr const char* kShowLocality = "in a guest, give each node a pxb-pcie root; on bare metal, update the firmware";

void check_localities(const topology::Machine& machine, bool virtual_machine, Findings& findings) {
  std::vector<std::string> unknown;
  std::map<std::string, std::vector<std::string>> excluded;
  std::map<int, std::vector<std::string>> memoryless;
  for (int index = 0; index < std::ssize(machine.gpus); ++index) {
    const topology::Attachment& at = machine.gpus[index].at;
    if (!machine.gpus[index].accessible) continue;
    const topology::NumaNode* node = machine.node(at.numa_node);
    const topology::CpuSet near = machine.cpus_beside(at);
    if (!at.located()) {
      unknown.push_back(machine.gpu_label(index));
    } else if (!machine.allowed_cpus.empty() && !near.intersects(machine.allowed_cpus)) {
      const std::string place =
          node != nullptr ? fmt::format("NUMA node {}", node->id) : "the CPUs " + near.to_string();
      excluded[place].push_back(machine.gpu_label(index));
    } else if (node != nullptr && !node->usable_memory) {
      memoryless[node->id].push_back(machine.gpu_label(index));
    }
  }
  if (!unknown.empty()) {
    const char* cause = virtual_machine ? ": this virtual machine hides it" : "";
    warn(findings,
         fmt::format("the locality of {} is unknown{}, so ranks may run on the far socket", gpus_named(unknown), cause),
         fmt::format("run 'ringside probe' to measure it; {}", virtual_machine ? kAlignGuest : kShowLocality));
  } else if (virtual_machine && !machine.gpus.empty() && machine.nodes_of(machine.all_cpus()).size() == 1) {
    findings.push_back(
        {Severity::kInfo,
         "this virtual machine shows one NUMA node, so it cannot tell whether its CPUs are beside its GPUs",
         "on the hypervisor, run 'ringside doctor --libvirt DOMAIN.xml'"});
  }
  for (const auto& [place, gpus] : excluded) {
    warn(findings,
         fmt::format("the cpuset ({}) excludes {}, beside {}", machine.allowed_cpus.to_string(), place,
                     gpus_named(gpus)),
         "ask for CPUs there: --gres-flags=enforce-binding in Slurm, --cpuset-cpus in Docker, or the "
         "Topology Manager in Kubernetes");
  }
  for (const auto& [node, gpus] : memoryless) {
    warn(findings, fmt::format("NUMA node {}, beside {}, has no memory that a job may use", node, gpus_named(gpus)),
         "add the node to the cpuset's memory (--cpuset-mems in Docker), or fit memory to it");
  }
}

bool runs_under_hypervisor() {
  std::ifstream processors("/proc/cpuinfo");
  for (std::string word; processors >> word && word != "bogomips";) {
    if (word == "hypervisor") return true;
  }
  const std::string maker = base::first_line("/sys/class/dmi/id/sys_vendor");  // Other processors have no such flag.
  return maker == "QEMU" || maker.starts_with("VMware") || !base::first_line("/sys/hypervisor/type").empty();
}

std::optional<std::uint64_t> free_shared_memory() {
  struct statvfs space {};
  if (statvfs("/dev/shm", &space) != 0) return 0;
  if (space.f_blocks == 0) return std::nullopt;  // A tmpfs that was mounted with size=0.
  return std::uint64_t{space.f_bavail} * space.f_frsize;
}

void check_shared_memory(const topology::Machine& machine, std::uint64_t free_bytes, Findings& findings) {
  // The pool through which a rank talks to NCCL's proxy thread.
  constexpr std::uint64_t kBytesPerRank = 33'030'528;
  const std::uint64_t gpus = std::ranges::count_if(
      machine.gpus, [](const topology::Gpu& gpu) { return gpu.accessible && gpu.vendor == topology::Vendor::kNvidia; });
  if (free_bytes >= gpus * kBytesPerRank) return;
  warn(findings,
       fmt::format("/dev/shm has {} MB free, but NCCL needs at least {} MB there for {}", free_bytes / 1'000'000,
                   gpus * kBytesPerRank / 1'000'000, base::counted(gpus, "GPU")),
       "enlarge it: --shm-size=1g in Docker, or an emptyDir with 'medium: Memory' at /dev/shm in Kubernetes");
}

}  // namespace

HostSettings read_host_settings() {
  rlimit limit{};
  const auto capabilities =
      base::parse_integer<std::uint64_t>(base::status_fields("/proc/self/status")["CapEff"], 16).value_or(0);
  const bool limited = getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY &&
                       (capabilities >> CAP_IPC_LOCK & 1U) == 0;
  return {.virtual_machine = runs_under_hypervisor(),
          .lock_limit_bytes = limited ? std::optional(limit.rlim_cur) : std::nullopt,
          .numa_balancing = base::parse_integer(base::first_line("/proc/sys/kernel/numa_balancing")).value_or(0) != 0,
          .policy_refusal = topology::try_memory_policy(),
          .shared_memory_bytes = free_shared_memory()};
}

Findings check_machine(const topology::Machine& machine, bool virtual_machine, const LiveLinks& live) {
  Findings findings;
  check_localities(machine, virtual_machine, findings);
  append(findings, check_pcie(machine, live));
  append(findings, check_nvlinks(machine, virtual_machine, live));
  append(findings, check_rdma_ports(machine));
  return findings;
}

Findings check_settings(const topology::Machine& machine, const HostSettings& settings) {
  constexpr std::uint64_t kAmpleLockBytes = std::uint64_t{1} << 30U;
  const bool has_nodes = machine.nodes.size() > 1;
  Findings findings;
  if (settings.lock_limit_bytes && *settings.lock_limit_bytes < kAmpleLockBytes) {
    warn(findings,
         fmt::format("the limit on locked memory is only {} KiB, which restricts RDMA, and staging memory on the CPU",
                     *settings.lock_limit_bytes / 1024),
         "raise 'ulimit -l': memlock in /etc/security/limits.conf, LimitMEMLOCK in systemd, or --ulimit memlock=-1 in "
         "Docker");
  }
  if (settings.shared_memory_bytes) check_shared_memory(machine, *settings.shared_memory_bytes, findings);
  if (settings.numa_balancing && has_nodes) {
    warn(findings, "automatic NUMA balancing is on, and interrupts processes to move their pages",
         "sysctl -w kernel.numa_balancing=0");
  }
  if (settings.policy_refusal) {
    findings.push_back(
        {has_nodes ? Severity::kWarning : Severity::kInfo,
         "the kernel refuses memory policy: " + *settings.policy_refusal,
         "give the container --cap-add SYS_NICE, or allow mbind, set_mempolicy and move_pages in its seccomp profile"});
  }
  return findings;
}

Findings check_nccl_topology(const topology::NcclTopology& file, const std::string& name,
                             const topology::Machine* machine) {
  Findings findings;
  const auto add = [&](Severity severity, const std::string& where, const std::string& cause) {
    findings.push_back({severity, fmt::format("the NCCL topology file {}{}: {}", name, where, cause),
                        "get a corrected file from its vendor, or write one with 'ringside topo --nccl'"});
  };
  for (const auto& [line, cause] : file.faults)
    add(Severity::kError, fmt::format(":{} contradicts itself", line), cause);
  if (machine == nullptr) return findings;
  for (const topology::NumaNode& node : file.machine.nodes) {
    const topology::NumaNode* real = machine->node(node.id);
    // CPUs that the machine lacks do no harm: files list second threads that a guest may not have.
    const topology::CpuSet astray =
        (node.cpus & machine->all_cpus()) - (real != nullptr ? real->cpus : topology::CpuSet());
    if (!astray.empty()) {
      add(Severity::kError, " contradicts the machine",
          fmt::format("it puts CPUs {} on NUMA node {}", astray.to_string(), node.id));
    }
  }
  const bool has_addresses = machine->gpus.empty() || machine->gpus.front().at.pci;
  bool any_here = false;
  const std::size_t before = findings.size();
  for (const topology::NcclTopology::Device& device : file.devices) {
    const auto gpu = machine->find_gpu(device.pci);
    const auto nic = std::ranges::find_if(machine->nics, [&](const auto& card) { return card.at.pci == device.pci; });
    const bool is_here = gpu || nic != machine->nics.end();
    any_here = any_here || is_here;
    std::optional<int> real;
    if (is_here) real = gpu ? machine->gpus[*gpu].at.numa_node : nic->at.numa_node;
    const std::string where = fmt::format(":{} contradicts the machine", device.line);
    if (real && device.numa_node && real != device.numa_node) {
      add(Severity::kError, where,
          fmt::format("{} is on NUMA node {}, not {}", device.pci.to_string(), *real, *device.numa_node));
    } else if (!gpu && file.machine.find_gpu(device.pci) && has_addresses) {
      add(Severity::kWarning, where, fmt::format("there is no GPU at {}", device.pci.to_string()));
    }
  }
  if (!any_here && findings.size() == before && has_addresses)
    add(Severity::kWarning, "", "it names no GPU or network card of this machine, and may be for another kind");
  return findings;
}

}  // namespace ringside::doctor
