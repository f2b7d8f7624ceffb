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

namespace ringside::cli {
namespace {

/// Returns the fabric, unless help was asked for.
std::optional<topology::Fabric> parse_and_load(Command& command, const Arguments& arguments) {
  FabricOptions options;
  command.positional(
      "FILE", options.file,
      "Slurm's topology, ibnetdiscover, Kubernetes nodes, a Topograph model, a cloud's reply, or the probe's file");
  options.add_to(command);
  if (!command.parse(arguments)) return std::nullopt;
  topology::Fabric fabric = options.load();
  print_warnings(fabric.warnings);
  return fabric;
}

int show(const Arguments& arguments) {
  bool as_json = false;
  bool svg = false;
  Command command("fabric show", "Shows a cluster's switches and NVLink domains.",
                  "ringside fabric show /etc/slurm/topology.conf");
  command.flag("--json", as_json, "Print JSON, which is a fabric file too");
  command.flag("--svg", svg, "Print a picture");
  const auto fabric = parse_and_load(command, arguments);
  if (as_json && svg) throw InputError("give only one of --json and --svg");
  if (fabric)
    fmt::print("{}", (as_json ? topology::fabric_json : svg ? topology::fabric_svg : topology::fabric_text)(*fabric));
  return 0;
}

int convert(const Arguments& arguments) {
  std::string format;
  std::optional<int> slots;
  Command command("fabric export", "Writes a fabric in a scheduler's format, or as a host file in ring order.",
                  "ringside fabric export ibnetdiscover.txt --to slurm-tree > topology.conf");
  command.choice("--to", topology::export_formats(), format, "The format");
  command.integer("--slots", 1, slots, "Ranks on each host, for a host file");
  const auto fabric = parse_and_load(command, arguments);
  if (!fabric) return 0;
  if (format.empty())
    throw InputError(fmt::format("give --to, with {}", fmt::join(topology::export_formats(), " or ")));
  if (format == "hostfile") print_warnings(topology::describe_unavailable(*fabric));
  fmt::print("{}", topology::export_fabric(*fabric, format, slots.value_or(0)));
  return 0;
}

/// A host that the fabric lacks cannot be picked, unless the fabric has it under another spelling.
std::vector<int> busy_hosts(const topology::Fabric& fabric, const std::vector<std::string>& names) {
  std::vector<int> hosts;
  std::vector<std::string> unknown;
  for (std::size_t index = 0; const int host : fabric.find(names)) {
    host < 0 ? unknown.push_back(names[index]) : hosts.push_back(host);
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

int place(const Arguments& arguments) {
  topology::HostRequest request;
  std::optional<int> count;
  std::optional<int> slots;
  std::vector<std::string> busy;
  bool nodelist = false;
  bool as_json = false;
  Command command("fabric place",
                  "Picks all the hosts for a job, or none, in the tightest NVLink domain or switch that has room.\n"
                  "It prints a host file in ring order, and its reasons on standard error.",
                  "srun --mpi=pmix --nodelist \"$(ringside fabric place topology.conf --count 8 --nodelist)\" ./train");
  command.integer("-n,--count", 1, count, "How many hosts");
  const auto level = [&](const char* name, std::optional<topology::FabricLevel>& target, const char* help) {
    command.option(name, "LEVEL", help, [&target](const std::string& given) {
      return (target = topology::FabricLevel::parse(given)) ? "" : "nvlink, leaf, spine, core or tier-N";
    });
  };
  level("--require", request.required,
        "Fail unless one nvlink domain, leaf, spine, core or tier-N switch holds them all");
  level("--prefer", request.preferred, "The same, but only warn");
  command.integer("--slots", 1, slots, "Ranks on each host, for the host file");
  command.flag("--nodelist", nodelist, "Print one host list, for srun --nodelist");
  command.flag("--json", as_json, "Print JSON");
  command.refuse_repeats();  // Or the first of two lists would be taken for free.
  command.option("--busy", "LIST", "Hosts to leave out: a host list, or @FILE",
                 [&](const std::string& given) { return busy = hosts_in(given), ""; });
  const auto fabric = parse_and_load(command, arguments);
  if (!fabric) return 0;
  if (!count) throw InputError("give --count, the number of hosts");
  request.count = *count;
  request.busy = busy_hosts(*fabric, busy);

  const topology::HostChoice choice = topology::choose_hosts(*fabric, request);
  const std::vector<std::string> hosts = fabric->names_of(choice.hosts);
  print_warnings(choice.warnings);
  if (as_json) {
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
  fmt::print("{}", nodelist ? topology::compress_hostlist(hosts) + '\n' : topology::hostfile(hosts, slots.value_or(0)));
  return 0;
}

}  // namespace

void FabricOptions::add_to(Command& command) {
  command.text("--labels", "KEYS", labels,
               "A site's own Kubernetes labels for its switches, nearest first, between commas");
  command.text("--names", "FILE", names,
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

int fabric_command(const Arguments& arguments) {
  return dispatch(
      "ringside fabric",
      {{"show", "Show a cluster's switches and NVLink domains", show},
       {"export", "Write them for Slurm, Kubernetes or mpirun", convert},
       {"place", "Pick the hosts for a job", place},
       {"probe", "Measure the links between a job's hosts, and write a fabric file", in_worker("fabric-probe")}},
      "ringside fabric show /etc/slurm/topology.conf", arguments);
}

}  // namespace ringside::cli
