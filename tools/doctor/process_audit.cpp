#include "tools/doctor/process_audit.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include <ringside/error.hpp>

#include "platform/base/processes.hpp"
#include "platform/base/text.hpp"
#include "tools/doctor/gpu_health.hpp"

namespace ringside::doctor {
namespace {

bool only_waits(const std::string& name) {
  constexpr std::array kWrappers{"sh",   "bash",       "dash",     "zsh",      "timeout",   "time",
                                 "srun", "slurmstepd", "ringside", "torchrun", "pt_elastic"};
  return base::is_mpi_daemon(name) || std::ranges::find(kWrappers, name) != kWrappers.end();
}

void collect(int pid, const std::multimap<int, int>& children, std::vector<ProcessState>& job) {
  ProcessState process{.pid = pid, .name = base::process_status(pid)["Name"]};
  const auto [first, last] = children.equal_range(pid);
  if (first == last || !only_waits(process.name)) {
    std::error_code gone;
    for (const auto& thread : std::filesystem::directory_iterator(fmt::format("/proc/{}/task", pid), gone)) {
      process.cpus |= topology::CpuSet::parse_list(base::status_fields(thread.path() / "status")["Cpus_allowed_list"])
                          .value_or(topology::CpuSet());
    }
    process.bytes_by_node = own_bytes_by_node(base::process_file(pid, "numa_maps"));
    if (!process.cpus.empty()) job.push_back(process);
  }
  for (auto child = first; child != last; ++child) collect(child->second, children, job);
}

}  // namespace

std::vector<ProcessState> read_job(int pid, const topology::Machine& machine) {
  std::vector<ProcessState> job;
  collect(pid, base::children_by_parent(), job);
  if (job.empty()) throw InputError(fmt::format("there is no process {}", pid));
  const std::map<int, GpuHealth> gpus = read_gpu_health(machine);
  for (ProcessState& process : job) {
    for (const auto& [index, health] : gpus) {
      const auto& pids = health.reading.pids;
      const auto& address = machine.gpus[index].at.pci;
      if (address && pids && std::ranges::count(*pids, process.pid) != 0) process.gpus.push_back(*address);
    }
    const auto given = topology::PciAddress::parse(base::process_variable(process.pid, "RINGSIDE_GPU").value_or(""));
    if (process.gpus.empty() && given) process.gpus.push_back(*given);
  }
  return job;
}

std::map<int, std::uint64_t> own_bytes_by_node(const std::string& numa_maps) {
  std::map<int, std::uint64_t> bytes;
  for (const std::string_view line : base::split(numa_maps, '\n')) {
    // "7f00 prefer:0 anon=5 dirty=5 N0=3 N1=2 kernelpagesize_kB=4". Spaces in file names are escaped.
    if (line.find(" file=") != std::string_view::npos && line.find(" huge ") == std::string_view::npos) continue;
    const auto words = base::split(line, ' ');
    const auto page_kibibytes = base::parse_integer<std::uint64_t>(base::split(words.back(), '=').back()).value_or(4);
    for (const std::string_view word : words) {
      const auto sides = base::split(word, '=');
      const auto node = word.starts_with('N') ? base::parse_integer(sides.front().substr(1)) : std::nullopt;
      if (node) bytes[*node] += base::parse_integer<std::uint64_t>(sides.back()).value_or(0) * page_kibibytes * 1024;
    }
  }
  return bytes;
}

Findings check_process(const topology::Machine& machine, const ProcessState& process) {
  constexpr const char* kUseExec =
      "start it with 'ringside exec -- COMMAND', which binds CPUs and memory before anything runs";
  const std::string name = fmt::format("process {} ({})", process.pid, process.name);
  const std::vector<int> nodes = machine.nodes_of(process.cpus);
  Findings findings;
  if (nodes.size() > 1) {
    warn(findings,
         fmt::format("{} may run on CPUs {}, which span NUMA nodes {}", name, process.cpus.to_string(),
                     fmt::join(nodes, ", ")),
         kUseExec);
  }
  // A process often holds a context on a GPU that it does not work on, so one near GPU is enough.
  topology::CpuSet beside;
  std::vector<std::string> labels;
  for (const topology::PciAddress& address : process.gpus) {
    const auto gpu = machine.find_gpu(address);
    if (!gpu) continue;
    beside |= machine.gpus[*gpu].at.cpus.empty() ? process.cpus : machine.gpus[*gpu].at.cpus;
    labels.push_back(address.to_string());
  }
  if (!labels.empty() && !beside.intersects(process.cpus)) {
    warn(findings,
         fmt::format("{} runs on CPUs {}, away from its {}", name, process.cpus.to_string(), gpus_named(labels)),
         fmt::format("allow it the CPUs {}, and check that nothing binds it again later", beside.to_string()));
  }
  double all = 0;
  double far = 0;
  for (const auto& [node, bytes] : process.bytes_by_node) {
    all += static_cast<double>(bytes);
    if (std::ranges::find(nodes, node) == nodes.end()) far += static_cast<double>(bytes);
  }
  if (all == 0) {
    findings.push_back(
        {Severity::kInfo, fmt::format("the pages of {} cannot be read", name), "run this as its owner, or as root"});
  } else if (far > 0.1 * all) {
    warn(findings, fmt::format("{:.0f}% of the memory of {} is on other nodes than its CPUs", 100 * far / all, name),
         fmt::format("{}; and check that its own node is not full", kUseExec));
  }
  return findings;
}

}  // namespace ringside::doctor
