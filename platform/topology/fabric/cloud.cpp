// What the clouds' command-line tools print for their topology calls.

#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "platform/base/text.hpp"
#include "platform/topology/fabric/formats.hpp"

namespace ringside::topology {
namespace {

using Path = std::vector<std::string>;

struct Instance {
  std::string name{};
  Path switches{};
  std::string domain{};
  /// Why it can take no job, if the reply says so.
  std::string unavailable{};
  /// A host of OCI's on which no instance has been launched.
  bool is_empty = false;
};

/// AWS has three tiers or four, and counts them from the top.
Path from_the_top(Path path) {
  path.resize(std::max<std::size_t>(path.size(), 4));
  return path;
}

/// A state in lower case, unless it is absent or one of the good ones.
std::string bad_state(const base::Node& state, std::initializer_list<std::string_view> good) {
  const std::string name = base::lower_case(state.text);
  return std::ranges::find(good, name) == good.end() ? name : "";
}

std::string bad_oci_state(const base::Node& host) {
  for (const char* key : {"lifecycle-state", "lifecycle-details", "health"}) {
    if (std::string state = bad_state(host[key], {"active", "available", "occupied", "healthy"}); !state.empty())
      return state;
  }
  return "";
}

std::optional<Instance> instance_of(const base::Node& entry) {
  if (entry.has("NetworkNodes")) {
    // Only an UltraServer's instances have a capacity block here. The others' may be the word "null".
    const std::string& block = entry["CapacityBlockId"].text;
    return Instance{entry["InstanceId"].text, from_the_top(entry["NetworkNodes"].texts()),
                    block == "null" ? "" : block};
  }
  if (entry.has("resourceStatus") || entry["kind"].text == "compute#instance") {
    const base::Node& place = entry["resourceStatus"]["physicalHostTopology"];
    Path path{place["cluster"].text, place["block"].text, place["subblock"].text};
    // The older form is "/cluster/rack/host".
    const std::vector<std::string_view> older = base::words(entry["resourceStatus"]["physicalHost"].text, "/");
    if (place.items.empty() && !older.empty()) path.assign(older.begin(), older.end() - 1);
    return Instance{entry["name"].text, path,
                    has_nvlink_subblocks(entry["machineType"].text) ? place["subblock"].text : "",
                    bad_state(entry["status"], {"running"})};
  }
  for (const std::string prefix : {"", "compute-"}) {
    if (!entry.has(prefix + "local-block-id") && !entry.has(prefix + "network-block-id")) continue;
    return Instance{entry["instance-id"].text,
                    {entry[prefix + "hpc-island-id"].text, entry[prefix + "network-block-id"].text,
                     entry[prefix + "local-block-id"].text},
                    entry["gpu-memory-fabric-id"].text,
                    bad_oci_state(entry),
                    entry["instance-id"].text.empty()};
  }
  return std::nullopt;
}

std::span<const base::Node> entries_of(const base::Node& reply) {
  if (reply.is_list()) return reply.items;
  for (const char* key : {"Instances", "data", "items"}) {
    if (reply[key].is_list() || reply[key].has("items")) return entries_of(reply[key]);
  }
  return {&reply, 1};
}

void warn_of_paging(FabricBuilder& builder, int line, std::string_view token) {
  builder.warn(line,
               fmt::format("the reply is incomplete: it has a {}, so the hosts on its later pages are missing", token));
}

}  // namespace

bool has_nvlink_subblocks(std::string_view machine_type) {
  // The type may be the end of a URL.
  return machine_type.empty() || machine_type.substr(machine_type.rfind('/') + 1).starts_with("a4x");
}

bool read_cloud_reply(const std::vector<base::Node>& documents, FabricBuilder& builder) {
  std::vector<int> empty_lines;
  bool has_instance = false;
  bool recognised = documents.front().has("Instances");
  for (const base::Node& reply : documents) {
    for (const base::Node& entry : entries_of(reply)) {
      const auto instance = instance_of(entry);
      if (!instance) continue;
      recognised = true;
      if (instance->is_empty) {
        empty_lines.push_back(entry.line);
        continue;
      }
      has_instance = true;
      const int host = builder.new_host(instance->name, entry.line);
      builder.mark_unavailable(instance->name, instance->unavailable);
      builder.switches().add_path(host, instance->switches, entry.line);
      builder.domains().add_path(host, {instance->domain}, entry.line);
    }
  }
  if (!empty_lines.empty()) {
    if (!has_instance) builder.refuse(empty_lines.front(), "no host in the reply has an instance");
    builder.warn(empty_lines.front(),
                 fmt::format("left out {} with no instance", base::counted(empty_lines.size(), "host")));
  }
  for (const char* token : {"NextToken", "nextPageToken", "opc-next-page"}) {
    if (recognised && !documents.back()[token].text.empty())
      warn_of_paging(builder, documents.back()[token].line, token);
  }
  return recognised;
}

void read_aws_text(const base::Source& source, FabricBuilder& builder) {
  struct Row {
    int host;
    int line;
    Path path;
  };
  std::vector<Row> rows;
  for (int number = 0; const std::string_view line : source.lines()) {
    const std::vector<std::string_view> cells = base::words(line);
    ++number;
    const std::string kind = cells.size() < 2 ? "" : base::lower_case(cells.front());
    if (kind == "instances") {
      const auto id =
          std::find_if(cells.rbegin(), cells.rend(), [](std::string_view cell) { return cell.starts_with("i-"); });
      if (id == cells.rend()) builder.refuse(number, "the row has no instance id");
      rows.push_back({builder.new_host(std::string(*id), number), number, {}});
      // The columns have no headings. A capacity block's id follows the availability zone.
      if (cells.size() > 2 && (cells[2].starts_with("cr-") || cells[2].starts_with("cb-")))
        builder.domains().add_path(rows.back().host, {std::string(cells[2])}, number);
    }
    if (kind == "networknodes" && !rows.empty()) rows.back().path.emplace_back(cells[1]);
    if (kind == "nexttoken") warn_of_paging(builder, number, "NextToken");
  }
  for (const Row& row : rows) builder.switches().add_path(row.host, from_the_top(row.path), row.line);
}

}  // namespace ringside::topology
