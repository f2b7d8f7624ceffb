#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include <ringside/context.hpp>

#include "cli/acceptance_options.hpp"
#include "cli/commands.hpp"
#include "platform/base/json.hpp"
#include "platform/base/output_file.hpp"
#include "platform/base/plugin.hpp"
#include "platform/topology/fabric/hostlist.hpp"
#include "platform/topology/machine/discovery.hpp"
#include "platform/topology/machine/formats/machine_file.hpp"
#include "runtime/session/rank.hpp"
#include "tools/bench/copy_bench.hpp"
#include "tools/bench/link_probe.hpp"
#include "tools/doctor/checkup.hpp"
#include "tools/doctor/gpu_health.hpp"
#include "tools/doctor/host_table.hpp"
#include "tools/doctor/link_checks.hpp"

namespace ringside::cli {
namespace {

using doctor::HostResult;

/// The checks and copies of one host, which its first rank makes.
class OwnHost {
 public:
  OwnHost(launcher::Host host, launcher::Environment environment, std::size_t copy_bytes)
      : host_(std::move(host)), environment_(std::move(environment)), copy_bytes_(copy_bytes) {
    host_.machine = doctor::live_machine(host_);
  }

  /// Copies come first, so that the checks see the links and clocks of GPUs that have just worked.
  HostResult examine(const std::string& host_name, const topology::Machine& good) {
    const topology::Machine& machine = host_.machine;
    // It is by its own name for a node that Slurm drains it.
    result_.name = environment_.launcher == "srun"
                       ? launcher::value_of(environment_.variables, "SLURMD_NODENAME", host_name)
                       : host_name;
    measure(copy_targets());
    doctor::append(result_.findings, doctor::examine_against(host_, environment_, good, loaded_gpus_));
    for (int index = 0; index < std::ssize(machine.gpus); ++index) {
      result_.gpus.push_back(machine.gpu_label(index));
      const int links = doctor::count_gpu_links(machine, index);
      result_.nvlinks = index == 0 ? links : std::min(result_.nvlinks, links);
    }
    result_.ports =
        static_cast<int>(std::ranges::count_if(machine.nics, [](const auto& nic) { return nic.rdma && nic.up; }));
    return result_;
  }

  /// Keeps each target's best rate so far. A GPU that fails is a finding, and is not tried again.
  HostResult measure(const std::set<int>& targets) {
    for (const int target : targets) {
      try {
        const double rate = copy_rate(target);
        result_.copies[target] = std::max(result_.copies[target], rate);
      } catch (const Error& error) {
        result_.copies.erase(target);
        result_.findings.push_back(
            {doctor::Severity::kError,
             base::printable(fmt::format(
                 "a copy to {} failed ({})",
                 target == HostResult::kNoGpu ? "its memory" : "GPU " + host_.machine.gpu_label(target), error.what())),
             "look for the cause in dmesg, and try again with 'ringside bench copy'"});
      }
    }
    return result_;
  }

 private:
  std::set<int> copy_targets() {
    const topology::Machine& machine = host_.machine;
    if (machine.gpus.empty()) return {HostResult::kNoGpu};
    const std::map<int, doctor::GpuHealth> health = doctor::read_gpu_health(machine);
    const std::vector<int> visible = launcher::visible_gpus(host_, environment_).gpus;
    const bool has_cuda = base::SharedLibrary(base::plugin_file("cuda")).loaded();
    std::set<int> targets;
    std::map<std::string, std::vector<std::string>> skipped;
    for (int index = 0; index < std::ssize(machine.gpus); ++index) {
      const auto skip = [&](const char* reason) { skipped[reason].push_back(machine.gpu_label(index)); };
      if (!health.contains(index)) {
        skip("NVIDIA's driver does not offer it");
      } else if (!has_cuda) {
        skip("Ringside was built without CUDA, or cannot load it");
      } else if (!machine.gpus[index].instance_uuids.empty()) {
        skip("MIG is on");
      } else if (std::ranges::count(visible, index) == 0) {
        skip("CUDA_VISIBLE_DEVICES leaves it out");
      } else if (health.at(index).has_processes()) {
        skip("another process is using it");
      } else {
        targets.insert(index);
      }
    }
    for (const auto& [reason, labels] : skipped) {
      doctor::note(result_.findings,
                   fmt::format("no copy was measured for {} ({})", doctor::gpus_named(labels), reason),
                   "for that, run one task on each idle host, with all its GPUs");
    }
    return targets;
  }

  /// From the GPU's own node, or if that is unknown, from whichever is best.
  double copy_rate(int target) {
    const bool is_gpu = target != HostResult::kNoGpu;
    topology::Machine& machine = host_.machine;
    const topology::NumaNode* beside = is_gpu ? machine.node(machine.gpus[target].at.numa_node) : nullptr;
    const Device device = is_gpu ? Device::cuda(machine.gpu_label(target)) : Device::cpu();
    double best = 0;
    for (const topology::NumaNode& node : machine.nodes) {
      if (!node.usable_memory || (beside != nullptr && beside->usable_memory && &node != beside)) continue;
      best = std::max(best, bench::pinned_rates(device, {node.id}, {.bytes = copy_bytes_, .copies = 4}).at(node.id));
    }
    if (is_gpu) {
      topology::Machine at_work{.gpus = {machine.gpus[target]}};
      topology::read_link_states(at_work);
      machine.gpus[target] = at_work.gpus.front();
      loaded_gpus_.insert(target);
    }
    return best;
  }

  launcher::Host host_;
  launcher::Environment environment_;
  std::size_t copy_bytes_;
  std::set<int> loaded_gpus_;
  HostResult result_;
};

/// Only rank 0 reads the file, so the hosts need not share a file system. Collective.
topology::Machine share_known_good(collectives::ControlPlane& control, const AcceptanceOptions& options) {
  std::string text;
  if (control.rank() == 0) {
    text = topology::machine_json(topology::read_machine(base::Source::load(options.expected_file)));
    std::vector<base::NamedPath> inputs = launcher::described_inputs();
    inputs.push_back({"--expect", options.expected_file});
    base::check_outputs({{"--drain", options.drain_file}}, inputs);
  }
  return topology::read_machine_json(
      {options.expected_file, control.exchange("reading the known good host", text).front().get<std::string>()});
}

/// Every host's result, on every rank. Collective.
std::vector<HostResult> gather_results(collectives::ControlPlane& control, const std::vector<int>& leaders,
                                       const HostResult& own) {
  const auto all =
      control.exchange("checking the hosts",
                       nlohmann::json::array({own.name, own.gpus, own.nvlinks, own.ports, own.copies, own.findings}));
  std::vector<HostResult> hosts;
  for (const int rank : leaders) {
    const nlohmann::json& row = all[rank];
    hosts.push_back(
        {.name = row[0], .gpus = row[1], .nvlinks = row[2], .ports = row[3], .copies = row[4], .findings = row[5]});
  }
  return hosts;
}

/// Collective. Every rank has all the results, and so comes to the same decisions about what to measure again.
std::vector<HostResult> check_hosts(collectives::ControlPlane& control, OwnHost& own_host,
                                    const AcceptanceOptions& options) {
  const topology::Machine good = share_known_good(control, options);
  const std::vector<int> leaders = bench::first_ranks(control);
  const auto own = static_cast<std::size_t>(std::ranges::find(leaders, control.rank()) - leaders.begin());
  const bool leads = own < leaders.size();

  std::vector<HostResult> hosts =
      gather_results(control, leaders, leads ? own_host.examine(control.host(control.rank()), good) : HostResult());
  // A passing disturbance is no reason to drain a host, so a copy must stay slow for three more tries. A better try may
  // raise the median, and so make others look slow that have had none.
  std::vector<std::set<int>> slow;
  for (int tries = 0, unchanged = 0; tries < 12; ++tries) {
    const std::vector<std::set<int>> before = std::exchange(slow, doctor::slow_copies(hosts, good));
    unchanged = slow == before ? unchanged + 1 : 0;
    if (unchanged == 3 || std::ranges::all_of(slow, [](const std::set<int>& some) { return some.empty(); })) break;
    hosts = gather_results(control, leaders, leads ? own_host.measure(slow[own]) : HostResult());
  }

  doctor::survey_links(hosts, [&](const doctor::Pairing& pairing) {
    const int partner = leads && pairing[own] >= 0 ? leaders[pairing[own]] : -1;
    const auto all =
        control.exchange("measuring links", bench::probe_partner(control, partner, base::Seconds(options.seconds)));
    std::vector<double> arrivals;
    arrivals.reserve(leaders.size());
    for (const int rank : leaders) arrivals.push_back(all[rank]);
    return arrivals;
  });
  doctor::name_outliers(hosts, good);
  return hosts;
}

int accept_hosts(AcceptanceOptions& options) {
  // Before the session, since discovery must be done while the process has one thread.
  const launcher::Environment environment = launcher::read_environment();
  OwnHost own_host(launcher::discover_host(environment, true), environment, options.copy_bytes);
  const auto check = [&](Context& context) {
    detail::Rank& rank = detail::Rank::of(context);
    const std::vector<HostResult> hosts = check_hosts(rank.control, own_host, options);
    const std::vector<std::string> bad = doctor::hosts_to_drain(hosts);
    if (!bad.empty())
      rank.failure_at_close = fmt::format("{} of {} failed: {}", bad.size(), base::counted(hosts.size(), "host"),
                                          topology::brief_hostlist(bad));
    if (context.rank() != 0) return;
    std::string list;
    for (const std::string& name : bad) list += base::printable(name) + '\n';
    base::write_results({.files = {{options.drain_file, list}},
                         .printed = options.as_json ? doctor::hosts_json(hosts) : doctor::hosts_text(hosts)});
  };
  return run(0, nullptr, check, {.device = DeviceChoice::kCpu, .rings = RingMode::kRankOrder});
}

}  // namespace

void add_doctor_hosts(CLI::App& root) {
  CLI::App& app = *root.add_subcommand("doctor");
  on_run(app, accept_hosts).add_to(app);
}

}  // namespace ringside::cli
