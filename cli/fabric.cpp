#include <fmt/format.h>

#include <algorithm>

#include <ringside/error.hpp>

#include "cli/commands.hpp"
#include "cli/fabric_options.hpp"
#include "cli/placement_options.hpp"
#include "platform/base/json.hpp"
#include "platform/topology/fabric/fabric_file.hpp"
#include "platform/topology/fabric/host_choice.hpp"
#include "platform/topology/fabric/hostlist.hpp"
#include "platform/topology/fabric/slurm_states.hpp"
#include "runtime/launcher/process.hpp"

namespace ringside::cli {
namespace {

/// The options of `show`, `export` and `place`, each of which binds those that it has.
struct FabricCommandOptions : FabricOptions {
  std::string format;
  int slots = 0;
  topology::HostRequest request{.count = 0};
  std::string busy;
  bool slurm = false;
  std::string partition;
  bool as_json = false;
  bool svg = false;
  bool nodelist = false;
};

topology::Fabric load_and_warn(const FabricOptions& options) {
  topology::Fabric fabric = options.load();
  print_warnings(fabric.warnings);
  return fabric;
}

int show_fabric(FabricCommandOptions& options) {
  auto* view = options.as_json ? topology::fabric_json : topology::fabric_text;
  if (options.svg) view = topology::fabric_svg;
  fmt::print("{}", view(load_and_warn(options)));
  return 0;
}

int convert_fabric(FabricCommandOptions& options) {
  const topology::Fabric fabric = load_and_warn(options);
  if (options.format.empty())
    throw InputError(fmt::format("give --to, with {}", fmt::join(topology::export_formats(), " or ")));
  if (options.format == "hostfile") print_warnings(topology::describe_unavailable(fabric));
  fmt::print("{}", topology::export_fabric(fabric, options.format, options.slots));
  return 0;
}

/// A host that the fabric lacks cannot be picked, unless the fabric has it under another spelling.
std::vector<int> busy_hosts(const topology::Fabric& fabric, const std::vector<std::string>& names) {
  std::vector<int> hosts;
  std::vector<std::string> unknown;
  for (std::size_t index = 0; const int host : fabric.find(names)) {
    if (host < 0) {
      unknown.push_back(names[index]);
    } else {
      hosts.push_back(host);
    }
    ++index;
  }
  const auto is_instance_id = [](const std::string& name) {
    return name.starts_with("i-") || name.starts_with("ocid1.");
  };
  const auto unnamed = std::find_if(fabric.hosts.begin(), fabric.hosts.end(), is_instance_id);
  for (std::size_t index = 0; const int similar : fabric.find_similar(unknown)) {
    const std::string& name = unknown[index++];
    if (!base::is_plain_name(name))
      throw InputError(fmt::format("--busy has '{}', which is not a host's name", base::excerpt(name)));
    if (unnamed != fabric.hosts.end() && !is_instance_id(name)) {
      throw InputError(fmt::format("--busy has {}, and the fabric has instance ids such as {}: give --names",
                                   base::excerpt(name), base::excerpt(*unnamed)));
    }
    if (similar >= 0) {
      throw InputError(fmt::format("--busy has {}, and the fabric has {}: write each host as the fabric does",
                                   base::excerpt(name), base::excerpt(fabric.hosts[similar])));
    }
  }
  if (!unknown.empty())
    print_warnings({fmt::format("--busy has {}, which the fabric lacks", topology::brief_hostlist(unknown))});
  return hosts;
}

base::Source ask_sinfo(const std::string& partition) {
  const launcher::Outcome sinfo = launcher::capture(topology::sinfo_command(partition));
  if (sinfo.status != 0)
    throw Error(fmt::format("sinfo failed with status {}, so which hosts are free is unknown", sinfo.status));
  if (base::trim(sinfo.output).empty()) {
    throw InputError(partition.empty()
                         ? "sinfo lists no node"
                         : fmt::format("sinfo lists no node in the partition '{}'", base::excerpt(partition)));
  }
  return {"sinfo's output", sinfo.output};
}

int place_job(FabricCommandOptions& options) {
  topology::Fabric fabric = load_and_warn(options);
  if (options.slurm) topology::apply_slurm_states(fabric, ask_sinfo(options.partition));
  options.request.busy = busy_hosts(fabric, hosts_in(options.busy));
  const topology::HostChoice choice = topology::choose_hosts(fabric, options.request);
  const std::vector<std::string> hosts = fabric.names_of(choice.hosts);
  print_warnings(choice.warnings);
  if (options.as_json) {
    fmt::print("{}",
               base::json_text({{"version", 1},
                                {"hosts", hosts},
                                {"within", choice.within.empty() ? nlohmann::json() : nlohmann::json(choice.within)},
                                {"reasons", choice.reasons},
                                {"warnings", choice.warnings}}));
    return 0;
  }
  topology::require_plain_names(hosts);
  for (const std::string& reason : choice.reasons) fmt::print(stderr, "ringside: {}\n", reason);
  fmt::print("{}",
             options.nodelist ? topology::compress_hostlist(hosts) + '\n' : topology::hostfile(hosts, options.slots));
  return 0;
}

FabricCommandOptions& add_fabric_file(CLI::App& app, int (*run)(FabricCommandOptions&)) {
  FabricCommandOptions& options = on_run(app, run);
  add_text(app, "FILE", "", options.file,
           "Slurm's topology, ibnetdiscover, Kubernetes nodes, a Topograph model, a cloud's reply, or the probe's file")
      ->required();
  options.add_to(app);
  return options;
}

void add_fabric_show(CLI::App& fabric) {
  CLI::App& app = add_command(fabric, "show", "Show a cluster's switches and NVLink domains",
                              "ringside fabric show /etc/slurm/topology.conf");
  FabricCommandOptions& options = add_fabric_file(app, show_fabric);
  app.add_flag("--json", options.as_json, "Print JSON, which is a fabric file too");
  app.add_flag("--svg", options.svg, "Print a picture")->excludes("--json");
}

void add_fabric_export(CLI::App& fabric) {
  CLI::App& app =
      add_command(fabric, "export", "Write a fabric for Slurm or Kubernetes, or as a host file in ring order",
                  "ringside fabric export ibnetdiscover.txt --to slurm-tree > topology.conf");
  FabricCommandOptions& options = add_fabric_file(app, convert_fabric);
  add_choice(app, "--to", choices_of(topology::export_formats()), options.format, "The format");
  add_integer(app, "--slots", 1, options.slots, "Ranks on each host, for a host file");
}

void add_fabric_place(CLI::App& fabric) {
  CLI::App& app =
      add_command(fabric, "place",
                  "Pick all the hosts for a job, or none, in the tightest NVLink domain or switch that has room\n"
                  "It prints a host file in ring order, and its reasons on standard error.",
                  "srun --mpi=pmix --nodelist \"$(ringside fabric place topology.conf --count 8 --nodelist)\" ./train");
  FabricCommandOptions& options = add_fabric_file(app, place_job);
  const auto add_level = [&](const char* name, std::optional<topology::FabricLevel>& level, const char* help) {
    add_checked(app, name, "LEVEL", help, "nvlink, leaf, spine, core or tier-N", [&level](const std::string& text) {
      level = topology::FabricLevel::parse(text);
      return level.has_value();
    });
  };
  add_integer(app, "-n,--count", 1, options.request.count, "How many hosts")->required();
  add_level("--require", options.request.required,
            "Fail unless one nvlink domain, leaf, spine, core or tier-N switch holds them all");
  add_level("--prefer", options.request.preferred, "The same, but only warn");
  add_integer(app, "--slots", 1, options.slots, "Ranks on each host, for the host file");
  app.add_flag("--nodelist", options.nodelist, "Print one host list, for srun --nodelist");
  app.add_flag("--json", options.as_json, "Print JSON");
  app.add_option("--busy", options.busy, "Hosts to leave out: a host list, or @FILE")
      ->type_name("LIST")
      ->multi_option_policy(
          CLI::MultiOptionPolicy::Throw);  // Otherwise the first of two lists would be taken for free.
  app.add_flag("--slurm", options.slurm, "Ask sinfo, and leave out the hosts that are busy, drained or down");
  add_text(app, "-p,--partition", "NAME", options.partition, "For --slurm: take only this partition's hosts")
      ->needs("--slurm");
}

}  // namespace

void FabricOptions::add_to(CLI::App& app) {
  add_text(app, "--labels", "KEYS", labels,
           "A site's own Kubernetes labels for its switches, nearest first, between commas");
  add_text(app, "--names", "FILE", names,
           "Lines that each give a host's name in the fabric, such as an instance id, and its host name");
}

topology::Fabric FabricOptions::load() const {
  const std::vector<std::string_view> keys = base::words(labels, ", ");
  topology::Fabric fabric = topology::load_fabric(file, {keys.begin(), keys.end()});
  if (!names.empty()) topology::rename_hosts(fabric, base::Source::load(names));
  return fabric;
}

std::vector<std::string> hosts_in(const std::string& list) {
  std::string joined = list;
  if (list.starts_with('@')) {
    const base::Source file = base::Source::load(list.substr(1));
    joined.clear();
    for (const std::string_view line : file.lines()) {
      for (const std::string_view word : base::words(line.substr(0, line.find('#')))) {
        if (word.find('=') == std::string_view::npos) (joined += word) += ' ';
      }
    }
  }
  std::vector<std::string> hosts = topology::expand_hostlist(joined);
  for (std::string& host : hosts) {
    const std::size_t colon = host.find(':');
    if (colon != std::string::npos && base::parse_integer(std::string_view(host).substr(colon + 1))) host.erase(colon);
  }
  return hosts;
}

CLI::App& add_fabric(CLI::App& root) {
  CLI::App& fabric = add_command(root, "fabric", "Show, export or probe a cluster's switches, and place jobs in it",
                                 "ringside fabric show /etc/slurm/topology.conf");
  fabric.require_subcommand(1);
  add_fabric_show(fabric);
  add_fabric_export(fabric);
  add_fabric_place(fabric);
  return fabric;
}

}  // namespace ringside::cli
