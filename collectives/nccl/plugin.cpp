#include "collectives/nccl/plugin.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "collectives/nccl/nccl_communicator.hpp"
#include "collectives/nccl/settings.hpp"
#include "collectives/planner/ring_order.hpp"
#include "platform/base/environment.hpp"
#include "platform/base/json.hpp"
#include "platform/base/source.hpp"
#include "platform/base/text.hpp"

namespace ringside::collectives {
namespace {

using Rings = std::vector<std::vector<int>>;

std::string version_text(int code) { return fmt::format("{}.{}.{}", code / 10000, code / 100 % 100, code % 100); }

int common_version(ControlPlane& control) {
  int version = 0;
  check_nccl(ncclGetVersion(&version), "ncclGetVersion");
  const auto all = control.exchange("starting NCCL", version);
  for (int rank = 1; rank < control.size(); ++rank) {
    if (all[rank] == all[0]) continue;
    throw Error(fmt::format("{} has NCCL {} but {} has {}: all ranks need the same", control.describe(0),
                            version_text(all[0]), control.describe(rank), version_text(all[rank])));
  }
  return version;
}

/// Runs `attempt`. If that refuses on any rank, every rank throws the same `InputError`, so that a caller who catches
/// it stays in step with the others. Collective.
template <class Attempt>
void refuse_together(ControlPlane& control, Attempt attempt) {
  nlohmann::json own;  // Null, or the refusal's message.
  try {
    attempt();
  } catch (const InputError& refusal) {
    own = refusal.what();
  }
  const auto all = control.exchange("forcing rings", own);
  for (int rank = 0; rank < control.size(); ++rank) {
    if (all[rank].is_null()) continue;
    const std::string cause = all[rank];
    const bool everyone = std::count(all.begin(), all.end(), all[rank]) == control.size();
    throw InputError(everyone ? cause : fmt::format("{}: {}", control.describe(rank), cause));
  }
}

/// The graphs that NCCL chooses for this host when it is left alone. Collective.
std::string dump_of_unforced(device::GpuBackend& gpu, ControlPlane& control, NcclSettings& settings) {
  settings.dump.assign("");
  const base::SwitchedVariable::On dumping(settings.dump_file);
  const NcclSession unforced(gpu, control, settings.dumping_position, settings);
  return base::Source::load(settings.dump.path()).text();
}

/// Writes the graph file, and returns the job's rings as the hosts' files have them. Collective.
Rings write_forced_graph(device::GpuBackend& gpu, ControlPlane& control, const RingChoice& choice,
                         NcclSettings& settings, int version) {
  refuse_together(control, [&] {
    constexpr int kCheckedRelease = 228;
    if (version / 100 != kCheckedRelease) {
      throw InputError(
          fmt::format("forced rings rely on a file format that has been checked only for NCCL 2.28, and this is {}: "
                      "use planned or explicit rings",
                      version_text(version)));
    }
    if (choice.graph.rings.empty())
      throw InputError("forced rings need every GPU of a host to be known to its first rank");
  });
  const std::string dump = choice.across_hosts ? dump_of_unforced(gpu, control, settings) : "";
  NcclGraph graph = choice.graph;
  // Read only now, since NCCL's first call adds the settings of its own files to the environment.
  graph.may_cross_cards = base::parse_integer(base::get_variable("NCCL_CROSS_NIC").value_or("")) != 0;
  bool reversed = false;
  refuse_together(control, [&] {
    if (choice.across_hosts && dump.empty())
      throw InputError("NCCL did not dump its graphs, so its rings cannot be forced: unset NCCL_GRAPH_DUMP_FILE");
    // A ring then enters each host by the card that it left the one before by, and so stays on that card's rail.
    reversed = choice.hosts[control.rank()] % 2 == 1 && crosses_cards(graph, dump);
    if (reversed) {
      for (std::vector<int>& ring : graph.rings) std::reverse(ring.begin(), ring.end());
    }
    const std::string xml = nccl_graph_xml(graph, dump);
    validate_nccl_graph(xml, graph.rings.front(), choice.across_hosts);
    settings.graph.assign(xml);
  });

  const auto reversed_on = control.exchange("forcing rings", reversed);
  Rings rings = choice.rings;
  for (std::vector<int>& ring : rings) {
    for (auto first = ring.begin(); first != ring.end();) {
      const auto end =
          std::find_if(first, ring.end(), [&](int rank) { return choice.hosts[rank] != choice.hosts[*first]; });
      if (reversed_on[*first].get<bool>()) std::reverse(first, end);
      first = end;
    }
  }
  return rings;
}

/// The distinct rings, each starting at rank 0, in an order that lets two sets be compared.
Rings from_rank_zero(Rings rings) {
  for (std::vector<int>& ring : rings) std::rotate(ring.begin(), std::find(ring.begin(), ring.end(), 0), ring.end());
  std::sort(rings.begin(), rings.end());
  rings.erase(std::unique(rings.begin(), rings.end()), rings.end());
  return rings;
}

/// The rings that the ranks' logs tell of. `order` has the ranks by their numbers in NCCL. Collective.
Rings rings_in_logs(ControlPlane& control, const std::vector<int>& order, const std::string& log) {
  const auto by_rank = control.exchange("reading NCCL's rings", next_ranks_in_log(log));
  std::vector<std::map<int, int>> by_position(order.size());
  std::transform(order.begin(), order.end(), by_position.begin(),
                 [&](int rank) { return by_rank[rank].get<std::map<int, int>>(); });
  Rings built = rings_from_next_ranks(by_position);
  for (std::vector<int>& ring : built)
    std::transform(ring.begin(), ring.end(), ring.begin(), [&](int position) { return order[position]; });
  return from_rank_zero(built);
}

void compare_rings(const Rings& planned, RingMode mode, Connection& connection) {
  if (connection.built_rings.empty()) {
    connection.warnings.emplace_back("NCCL's log does not show its rings in a form that can be read");
  } else if (connection.built_rings != planned && mode != RingMode::kExplicit) {
    connection.warnings.push_back(fmt::format("NCCL built the rings {}, where the plan has {}",
                                              nlohmann::json(connection.built_rings).dump(),
                                              nlohmann::json(planned).dump()));
  }
}

Connection connect_nccl(Device& device, ControlPlane& control, const RingChoice& choice) {
  Connection connection;
  auto& gpu = dynamic_cast<device::GpuBackend&>(*device::backend_of(device));
  const std::vector<int> order = nccl_order(choice.hosts);
  const auto position = static_cast<int>(std::find(order.begin(), order.end(), control.rank()) - order.begin());
  NcclSettings& settings = NcclSettings::of_process(choice, position);
  connection.warnings = settings.warnings;
  const int version = common_version(control);

  Rings planned = choice.rings;
  std::optional<base::SwitchedVariable::On> graph_file;
  std::optional<base::SwitchedVariable::On> ring_algorithm;
  if (choice.mode == RingMode::kForced) {
    planned = write_forced_graph(gpu, control, choice, settings, version);
    graph_file.emplace(settings.graph_file);
    ring_algorithm.emplace(settings.ring_algorithm);
  }
  if (settings.log) settings.log->take_ring_lines();  // Those are earlier communicators'.
  connection.communicator = make_nccl_communicator(device, control, choice, order,
                                                   std::make_unique<NcclSession>(gpu, control, position, settings));
  connection.transport = "NCCL " + version_text(version) + (settings.blocking ? ", blocking" : "");
  if (!choice.read_back) return connection;
  connection.built_rings = rings_in_logs(control, order, settings.log ? settings.log->take_ring_lines() : "");
  compare_rings(from_rank_zero(planned), choice.mode, connection);
  return connection;
}

}  // namespace

extern "C" const auto ringside_plugin = kNcclPlugin.entry(connect_nccl);

}  // namespace ringside::collectives
