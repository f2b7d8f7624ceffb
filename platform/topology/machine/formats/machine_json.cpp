#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <sstream>

#include <ringside/error.hpp>

#include "platform/base/json.hpp"
#include "platform/base/text.hpp"
#include "platform/topology/machine/formats/machine_file.hpp"

namespace ringside::topology {
namespace {

using nlohmann::json;

constexpr int kVersion = 1;
constexpr const char* kFormat = "ringside-machine";
constexpr std::array<std::string_view, 4> kVendors{"nvidia", "amd", "intel", "unknown"};

json known(const std::string& text) { return text.empty() ? json() : json(text); }

json lists(const std::vector<CpuSet>& sets) {
  json all = json::array();
  for (const CpuSet& set : sets) all.push_back(set.to_string());
  return all;
}

template <class Value>
json by_node(const std::map<int, Value>& values) {
  json all = json::object();
  for (const auto& [node, value] : values) all[std::to_string(node)] = value;
  return all;
}

json device_json(const Attachment& at, json rest) {
  rest.update({{"pci", known(at.pci ? at.pci->to_string() : "")},
               {"numa_node", at.numa_node},
               {"cpus", known(at.cpus.to_string())},
               {"path", at.path},
               {"link_bandwidth", at.link_bandwidth},
               {"link_capacity", at.link_capacity},
               {"lane_share", at.lane_share},
               {"card_capacity", at.card_capacity},
               {"slot_lane_share", at.slot_lane_share}});
  return rest;
}

/// A field, or `otherwise` if it is absent or null.
template <class Value>
Value field(const json& object, const char* name, Value otherwise = {}) {
  if (!object.is_object()) throw InputError("expected an object");
  try {
    return object.contains(name) && !object.at(name).is_null() ? object.at(name).get<Value>() : otherwise;
  } catch (const json::exception&) {
    throw InputError(fmt::format("\"{}\" has the wrong type", name));
  }
}

CpuSet cpus_in(const json& text) {
  const auto cpus = text.is_string() ? CpuSet::parse_list(text.get<std::string>()) : std::nullopt;
  if (!cpus) throw InputError(fmt::format("{:.60} is not a list of CPUs such as \"0-23,48-71\"", text.dump()));
  return *cpus;
}

template <class Value>
std::map<int, Value> node_map(const json& object, const char* name) {
  std::map<int, Value> values;
  for (const auto& [key, value] : field<std::map<std::string, Value>>(object, name)) {
    const auto node = base::parse_integer(key);
    if (!node) throw InputError(fmt::format("\"{}\" has the key \"{:.20}\", which is not a node's number", name, key));
    values[*node] = value;
  }
  return values;
}

Attachment attachment_in(const json& device, const Machine& machine) {
  const auto address = field<std::string>(device, "pci");
  Attachment at{.pci = PciAddress::parse(address),
                .numa_node = field<std::optional<int>>(device, "numa_node"),
                .cpus = cpus_in(field<std::string>(device, "cpus")),
                .path = field<std::vector<std::string>>(device, "path"),
                .link_bandwidth = field<std::optional<double>>(device, "link_bandwidth"),
                .link_capacity = field<std::optional<double>>(device, "link_capacity"),
                .lane_share = field(device, "lane_share", 1.0),
                .card_capacity = field<std::optional<double>>(device, "card_capacity"),
                .slot_lane_share = field(device, "slot_lane_share", 1.0)};
  if (!address.empty() && !at.pci) throw InputError(fmt::format("\"{:.60}\" is not a PCI address", address));
  if (at.path.size() > 100) throw InputError("the path has more than 100 switches");
  if (!at.numa_node) return at;
  const NumaNode* node = machine.node(*at.numa_node);
  if (node == nullptr) throw InputError(fmt::format("there is no NUMA node {}", *at.numa_node));
  if (at.cpus.empty()) at.cpus = node->cpus;
  if (!node->cpus.empty() && !node->cpus.intersects(at.cpus)) {
    throw InputError(fmt::format("CPUs {} are not on NUMA node {}", at.cpus.to_string(), node->id));
  }
  return at;
}

/// A parsed document that knows the line of each top-level field, and of each element of a top-level array.
class Document {
 public:
  explicit Document(const base::Source& source) : source_(source) {
    std::istringstream stream(source.text());
    std::string key;
    const auto note = [&](int depth, json::parse_event_t event, const json& value) {
      if (depth > 100) source.refuse(source.line_at(stream.tellg()), "it nests too deeply: the limit is 100 levels");
      if (depth == 1 && event == json::parse_event_t::key) key = value;
      const bool starts_element =
          depth == 2 && (event == json::parse_event_t::object_start || event == json::parse_event_t::value);
      if (starts_element || (depth == 1 && event == json::parse_event_t::key)) offsets_[key].push_back(stream.tellg());
      return true;
    };
    try {
      root_ = json::parse(stream, note);
    } catch (const json::exception& error) {
      const auto* syntax = dynamic_cast<const json::parse_error*>(&error);
      const int line = source.line_at(syntax != nullptr ? static_cast<std::ptrdiff_t>(syntax->byte) - 1
                                                        : std::ptrdiff_t{stream.tellg()});
      std::string_view cause = error.what();
      cause.remove_prefix(cause.find(syntax != nullptr ? ": " : "] ") + 2);
      source.refuse(line,
                    fmt::format("malformed JSON in '{}': {}", source.excerpt_of_line(line), base::excerpt(cause, 200)));
    }
  }

  [[nodiscard]] const json& root() const { return root_; }

  /// Runs `read`, and puts any fault down to a field (`place` 0) or to its n-th element.
  template <class Read>
  void within(const char* name, std::size_t place, Read read) {
    try {
      read();
    } catch (const InputError& error) {
      const auto& offsets = offsets_[name];
      source_.refuse(source_.line_at(place < offsets.size() ? offsets[place] : 0),
                     fmt::format("{}: {}", name, error.what()));
    }
  }

  template <class Read>
  void each(const char* name, Read read) {
    std::vector<json> elements;
    within(name, 0, [&] { elements = field<std::vector<json>>(root_, name); });
    for (std::size_t index = 0; index < elements.size(); ++index)
      within(name, index + 1, [&] { read(elements[index]); });
  }

 private:
  const base::Source& source_;
  json root_;
  std::map<std::string, std::vector<std::ptrdiff_t>> offsets_;
};

NumaNode node_in(const json& node, const Machine& machine) {
  const int id = field(node, "id", -1);
  const CpuSet cpus = cpus_in(field<std::string>(node, "cpus"));
  if (id < 0 || id >= CpuSet::kMaxCpus || machine.node(id) != nullptr)
    throw InputError("a node needs an \"id\" of its own");
  if (!machine.nodes_of(cpus).empty()) throw InputError(fmt::format("node {} has CPUs of another node", id));
  return {id, cpus, field(node, "usable_memory", true), node_map<int>(node, "distances"),
          field<std::uint64_t>(node, "memory_bytes")};
}

Gpu gpu_in(const json& gpu, const Machine& machine) {
  const Attachment at = attachment_in(gpu, machine);
  if (at.pci && machine.find_gpu(*at.pci)) throw InputError("two GPUs have this PCI address");
  const auto* vendor = std::ranges::find(kVendors, field<std::string>(gpu, "vendor", "nvidia"));
  if (vendor == kVendors.end()) throw InputError(R"("vendor" must be "nvidia", "amd", "intel" or "unknown")");
  return {.at = at,
          .vendor = static_cast<Vendor>(vendor - kVendors.begin()),
          .name = field<std::string>(gpu, "name"),
          .uuid = field<std::string>(gpu, "uuid"),
          .instance_uuids = field<std::vector<std::string>>(gpu, "instance_uuids"),
          .accessible = field(gpu, "accessible", true),
          .measured_bandwidth = node_map<double>(gpu, "measured_bandwidth"),
          .generation = field<int>(gpu, "generation")};
}

void add_link(const json& link, Machine& machine) {
  const int from = field(link, "from", -1);
  const auto to = field<std::optional<int>>(link, "to");
  const int count = field(link, "count", 1);
  const auto is_gpu = [&](int index) { return index >= 0 && index < std::ssize(machine.gpus); };
  if (!is_gpu(from) || !is_gpu(to.value_or(from)) || count < 1 || count > 1024) {
    throw InputError("a link needs the indices of its GPUs, and a count from 1 to 1024");
  }
  machine.link_gpus(from, to, count);
}

}  // namespace

std::string machine_json(const Machine& machine) {
  json document{{"format", kFormat},
                {"version", kVersion},
                {"cpu_vendor", known(machine.cpu_vendor)},
                {"cpu_model", machine.cpu_model == 0 ? json() : json(machine.cpu_model)},
                {"allowed_cpus", machine.allowed_cpus.to_string()},
                {"cores", lists(machine.cores)},
                {"caches", lists(machine.caches)},
                {"sockets", lists(machine.sockets)}};
  for (const char* list : {"nodes", "gpus", "nics", "gpu_links"}) document[list] = json::array();
  for (const NumaNode& node : machine.nodes) {
    document["nodes"].push_back({{"id", node.id},
                                 {"cpus", node.cpus.to_string()},
                                 {"usable_memory", node.usable_memory},
                                 {"memory_bytes", node.memory_bytes != 0 ? json(node.memory_bytes) : json()},
                                 {"distances", by_node(node.distances)}});
  }
  for (const Gpu& gpu : machine.gpus) {
    document["gpus"].push_back(device_json(gpu.at, {{"vendor", kVendors[static_cast<std::size_t>(gpu.vendor)]},
                                                    {"name", known(gpu.name)},
                                                    {"uuid", known(gpu.uuid)},
                                                    {"instance_uuids", gpu.instance_uuids},
                                                    {"accessible", gpu.accessible},
                                                    {"generation", gpu.generation == 0 ? json() : json(gpu.generation)},
                                                    {"measured_bandwidth", by_node(gpu.measured_bandwidth)}}));
  }
  for (const Nic& nic : machine.nics) {
    document["nics"].push_back(device_json(nic.at, {{"name", known(nic.name)},
                                                    {"rdma", nic.rdma},
                                                    {"up", nic.up},
                                                    {"bandwidth", nic.bandwidth},
                                                    {"model", known(nic.model)}}));
  }
  for (const GpuLink& link : machine.gpu_links) {
    document["gpu_links"].push_back({{"from", link.from}, {"to", link.to}, {"count", link.count}});
  }
  return base::json_text(document);
}

Machine read_machine_json(const base::Source& source) {
  Document document(source);
  const json& root = document.root();
  document.within("format", 0, [&] {
    if (field<std::string>(root, "format") != kFormat) throw InputError("this JSON is not from 'ringside topo --json'");
  });
  document.within("version", 0, [&] {
    const int version = field(root, "version", 0);
    if (version != kVersion)
      throw InputError(fmt::format("it is {}, and this Ringside reads version {}", version, kVersion));
  });
  Machine machine;
  document.within("cpu_vendor", 0, [&] { machine.cpu_vendor = field<std::string>(root, "cpu_vendor"); });
  document.within("cpu_model", 0, [&] { machine.cpu_model = field<int>(root, "cpu_model"); });
  document.each("cores", [&](const json& cpus) { machine.cores.push_back(cpus_in(cpus)); });
  document.each("caches", [&](const json& cpus) { machine.caches.push_back(cpus_in(cpus)); });
  document.each("sockets", [&](const json& cpus) { machine.sockets.push_back(cpus_in(cpus)); });
  document.within("allowed_cpus", 0,
                  [&] { machine.allowed_cpus = cpus_in(field(root, "allowed_cpus", machine.all_cpus().to_string())); });
  document.each("nodes", [&](const json& node) { machine.nodes.push_back(node_in(node, machine)); });
  std::ranges::sort(machine.nodes, {}, &NumaNode::id);
  document.each("gpus", [&](const json& gpu) { machine.gpus.push_back(gpu_in(gpu, machine)); });
  document.each("nics", [&](const json& nic) {
    machine.nics.push_back({attachment_in(nic, machine), field<std::string>(nic, "name"), field<bool>(nic, "rdma"),
                            field(nic, "up", true), field<std::optional<double>>(nic, "bandwidth"),
                            field<std::string>(nic, "model")});
  });
  document.each("gpu_links", [&](const json& link) { add_link(link, machine); });
  machine.sort_devices();
  return machine;
}

}  // namespace ringside::topology
