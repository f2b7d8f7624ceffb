// hwloc's library reads only some versions of its XML, cannot say at which line a file is wrong, and may fetch
// entities. So the few parts that matter are read here, and tested against it.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <tuple>

#include "platform/base/text.hpp"
#include "platform/base/xml.hpp"
#include "platform/topology/machine/formats/machine_file.hpp"

namespace ringside::topology {
namespace {

using base::XmlNode;

std::string_view type_of(XmlNode object) { return object.attribute("type").value(); }

std::string info(XmlNode object, const char* name) {
  return object.find_child_by_attribute("info", "name", name).attribute("value").value();
}

std::string subtype_of(XmlNode object) { return object.attribute("subtype").as_string(info(object, "Type").c_str()); }

class HwlocReader {
 public:
  explicit HwlocReader(const base::Xml& xml) : xml_(xml), root_(xml.root().child("object")) {
    const double version = xml.root().attribute("version").as_double(1);
    if (version >= 4)
      xml.refuse(xml.root(), fmt::format("hwloc XML {} is newer than this version of Ringside", version));
    if (type_of(root_) != "Machine" && type_of(root_) != "System") xml.refuse(xml.root(), "it has no Machine object");
    collect(root_);
  }

  Machine read() {
    const CpuSet all = cpus_of(root_);
    if (all.empty()) xml_.refuse(root_, "the machine has no CPUs");
    machine_.allowed_cpus =
        all & mask(root_, "allowed_cpuset").value_or(all) & mask(root_, "online_cpuset").value_or(all);
    read_nodes(all);
    read_processors(all);
    for (const XmlNode device : objects_["PCIDev"]) read_device(device);
    read_old_distances();
    for (const XmlNode matrix : xml_.root().children()) {
      if (std::string_view(matrix.name()).starts_with("distances2")) read_matrix(matrix);
    }
    machine_.sort_devices();
    return machine_;
  }

 private:
  void collect(XmlNode object) {
    objects_[std::string(type_of(object))].push_back(object);
    for (const XmlNode child : object.children("object")) collect(child);
  }

  [[nodiscard]] std::optional<CpuSet> mask(XmlNode object, const char* name) const {
    if (std::string_view(object.attribute(name).value()).starts_with("0xf...f")) return std::nullopt;  // Everything.
    return xml_.attribute(object, name, "a mask", CpuSet::parse_mask);
  }

  [[nodiscard]] CpuSet cpus_of(XmlNode object) const { return mask(object, "cpuset").value_or(CpuSet()); }

  std::vector<CpuSet> groups(const std::vector<XmlNode>& objects) const {
    std::vector<CpuSet> all;
    for (const XmlNode object : objects) {
      if (CpuSet cpus = cpus_of(object); !cpus.empty()) all.push_back(std::move(cpus));
    }
    return all;
  }

  void read_nodes(const CpuSet& all) {
    std::vector<XmlNode> found = objects_["NUMANode"];
    if (found.empty()) machine_.nodes.push_back({.cpus = all});  // Version 1 leaves a lone node out.
    const auto has_memory = [](XmlNode node) { return node.attribute("local_memory").as_ullong() > 0; };
    const bool sizes_known = std::ranges::any_of(found, has_memory);
    const auto id_of = [&](XmlNode node) { return xml_.required(node, "os_index", xml_.integer(node, "os_index")); };
    // hwloc gives a node without CPUs those of the socket that it hangs from. A CPU's own node is the narrowest
    // ordinary one that covers it.
    const auto claim = [&](XmlNode node) {
      return std::tuple(!subtype_of(node).empty() && subtype_of(node) != "DRAM", cpus_of(node).size(), id_of(node));
    };
    std::ranges::sort(found, {}, claim);
    const auto allowed = mask(root_, "allowed_nodeset");
    CpuSet unclaimed = all;
    for (const XmlNode node : found) {
      const int id = id_of(node);
      if (id < 0 || id >= CpuSet::kMaxCpus || machine_.node(id) != nullptr)
        xml_.refuse(node, fmt::format("NUMA node {} is repeated, or not from 0 to {}", id, CpuSet::kMaxCpus - 1));
      const bool gpu_memory = subtype_of(node) == "GPUMemory" || !info(node, "PCIBusID").empty();
      machine_.nodes.push_back(
          {.id = id,
           .cpus = gpu_memory ? CpuSet() : cpus_of(node) & unclaimed,
           .usable_memory = (!allowed || allowed->contains(id)) && (!sizes_known || has_memory(node)) && !gpu_memory,
           .memory_bytes = node.attribute("local_memory").as_ullong()});
      unclaimed = unclaimed - machine_.nodes.back().cpus;
    }
    std::ranges::sort(machine_.nodes, {}, &NumaNode::id);
  }

  void read_processors(const CpuSet& all) {
    const std::vector<XmlNode>& sockets = objects_[objects_["Package"].empty() ? "Socket" : "Package"];
    machine_.sockets = groups(sockets);
    const XmlNode socket = sockets.empty() ? root_ : sockets.front();
    machine_.cpu_vendor = info(socket, "CPUModel").starts_with("POWER") ? "POWER" : info(socket, "CPUVendor");
    machine_.cpu_model = base::parse_integer(info(socket, "CPUModelNumber")).value_or(0);
    for (const XmlNode cache : objects_["Cache"]) {  // Version 1 has one type for every level.
      if (cache.attribute("cache_type").as_int() != 2)
        objects_[fmt::format("L{}Cache", cache.attribute("depth").value())].push_back(cache);
    }
    for (const char* level : {"L3Cache", "L2Cache"}) {
      if (machine_.caches.empty()) machine_.caches = groups(objects_[level]);
    }
    machine_.cores = groups(objects_["Core"]);
    if (machine_.cores.empty()) {
      std::vector<CpuSet> by_node;
      for (const NumaNode& node : machine_.nodes) by_node.push_back(node.cpus);
      machine_.infer_cores(by_node);
    }
    for (const int cpu : all - machine_.all_cpus()) machine_.cores.push_back({cpu});
  }

  [[nodiscard]] Attachment attachment(XmlNode device) const {
    const auto address = xml_.attribute(device, "pci_busid", "a PCI address", PciAddress::parse);
    Attachment at{.pci = xml_.required(device, "pci_busid", address)};
    if (const double speed = device.attribute("pci_link_speed").as_double(); speed > 0 && speed < 1e6)
      at.link_bandwidth = speed;
    // Going up from a device, bridges alternate: a port, then the switch that it belongs to.
    XmlNode above = device.parent();
    for (bool port = true; type_of(above) == "Bridge" || type_of(above) == "PCIDev";
         above = above.parent(), port = !port) {
      if (std::string_view(above.attribute("bridge_type").value()).starts_with('0')) {
        std::string bus(base::split(above.attribute("bridge_pci").value(), '-').front());
        std::erase(bus, '[');
        at.path.push_back(bus);
      } else if (!port) {
        at.path.emplace_back(above.attribute("pci_busid").value());
      }
    }
    std::ranges::reverse(at.path);
    while (cpus_of(above).empty() && above != root_) above = above.parent();
    machine_.locate(at, cpus_of(above));
    return at;
  }

  void read_device(XmlNode device) {
    // "0302 [10de:20b0] [10de:134f] a1": the class, the vendor and the model.
    const std::string codes = device.attribute("pci_type").value();
    const auto code = [&](std::size_t at) {
      return codes.size() < 16 ? std::nullopt : base::parse_integer<unsigned>(codes.substr(at, 4), 16);
    };
    if (!code(0) || !code(6))
      xml_.refuse(device, fmt::format("pci_type=\"{:.60}\" is not a class and a vendor", codes));
    const unsigned pci_class = code(0).value_or(0);
    if (const auto vendor = gpu_vendor(code(6).value_or(0), pci_class)) {
      add_gpu(device, {.at = attachment(device), .vendor = *vendor, .name = info(device, "PCIDevice")},
              codes.substr(6, 9));
    } else if (pci_class >> 8U == 0x02 || pci_class == 0x0c06) {
      const bool amazon_efa = codes.substr(6).starts_with("1d0f:efa");
      add_nic(device, {.at = attachment(device), .rdma = pci_class == 0x0207 || pci_class == 0x0c06 || amazon_efa});
    } else if (pci_class == 0x0680 || subtype_of(device) == "NVSwitch") {
      switches_.insert(device.attribute("gp_index").as_int(-1));
    }
  }

  void add_gpu(XmlNode device, Gpu gpu, const std::string& codes) {
    if (machine_.find_gpu(gpu.at.pci.value_or(PciAddress{}))) xml_.refuse(device, "two GPUs have this PCI address");
    const int index = static_cast<int>(machine_.gpus.size());
    gpu_of_object_[device.attribute("gp_index").as_int(-1)] = index;
    for (const XmlNode os_device : device.children("object")) {
      gpu_of_object_[os_device.attribute("gp_index").as_int(-1)] = index;
      if (!info(os_device, "GPUModel").empty()) gpu.name = info(os_device, "GPUModel");
      if (!info(os_device, "NVIDIAUUID").empty()) gpu.uuid = info(os_device, "NVIDIAUUID");
    }
    if (gpu.name.empty()) gpu.name = codes;
    machine_.gpus.push_back(std::move(gpu));
  }

  void add_nic(XmlNode device, Nic nic) {
    for (const XmlNode os_device : device.children("object")) {
      const bool rdma = !info(os_device, "NodeGUID").empty();
      if (rdma || nic.name.empty()) nic.name = os_device.attribute("name").value();
      if (!rdma) continue;
      nic.rdma = true;
      const std::string state = info(os_device, "Port1State");
      nic.up = state.empty() || state == "4";  // InfiniBand's ACTIVE.
    }
    machine_.nics.push_back(std::move(nic));
  }

  void set_distance(int from, int to, double distance) {
    for (NumaNode& node : machine_.nodes) {
      if (node.id == from && distance > 0 && distance < 1e6)
        node.distances[to] = static_cast<int>(std::lround(distance));
    }
  }

  void read_old_distances() {
    const std::vector<XmlNode>& nodes = objects_["NUMANode"];
    const XmlNode matrix = root_.find_child_by_attribute("distances", "nbobjs", std::to_string(nodes.size()).c_str());
    std::size_t cell = 0;
    for (const XmlNode latency : matrix.children("latency")) {
      if (cell == nodes.size() * nodes.size()) xml_.refuse(latency, "the matrix has too many values");
      set_distance(nodes[cell / nodes.size()].attribute("os_index").as_int(),
                   nodes[cell % nodes.size()].attribute("os_index").as_int(),
                   latency.attribute("value").as_double() * matrix.attribute("latency_base").as_double(10));
      ++cell;
    }
  }

  /// The numbers in all of a matrix's children of one name. "OSDev:802" counts as 802.
  [[nodiscard]] std::vector<std::int64_t> numbers(XmlNode matrix, const char* name) const {
    std::vector<std::int64_t> all;
    for (const XmlNode part : matrix.children(name)) {
      for (const std::string_view word : base::words(part.text().get())) {
        const auto number = base::parse_integer<std::int64_t>(base::split(word, ':').back());
        all.push_back(xml_.required(part, "number where one belongs", number));
      }
    }
    return all;
  }

  void read_matrix(XmlNode matrix) {
    const std::string_view name = matrix.attribute("name").as_string("NUMALatency");
    const bool latencies = name == "NUMALatency" && type_of(matrix) == "NUMANode";
    if (!latencies && name != "NVLinkBandwidth" && name != "XGMIBandwidth") return;
    const auto ids = numbers(matrix, "indexes");
    const auto values = numbers(matrix, "u64values");
    if (values.size() != ids.size() * ids.size()) xml_.refuse(matrix, "the matrix is not square");
    // Bandwidths are in MB/s. One link carries 25 GB/s on the Volta to Hopper generations, and 50 on AMD's.
    const double link_rate = name == "XGMIBandwidth" ? 50'000 : 25'000;
    const auto links = [&](double rate) {
      return rate > 0 && rate <= 1024 * link_rate ? std::max(1, static_cast<int>(std::lround(rate / link_rate))) : 0;
    };
    for (std::size_t row = 0; row < ids.size(); ++row) {
      const auto from = static_cast<int>(ids[row]);
      double to_switches = 0;
      for (std::size_t column = 0; column < ids.size(); ++column) {
        const auto to = static_cast<int>(ids[column]);
        const auto value = static_cast<double>(values[row * ids.size() + column]);
        if (latencies) set_distance(from, to, value);
        if (latencies || !gpu_of_object_.contains(from)) continue;
        if (gpu_of_object_.contains(to)) machine_.link_gpus(gpu_of_object_[from], gpu_of_object_[to], links(value));
        if (switches_.contains(to)) to_switches += value;
      }
      if (to_switches > 0) machine_.link_gpus(gpu_of_object_[from], std::nullopt, links(to_switches));
    }
  }

  const base::Xml& xml_;
  XmlNode root_;
  std::map<std::string, std::vector<XmlNode>> objects_;
  /// By hwloc's gp_index.
  std::map<int, int> gpu_of_object_;
  std::set<int> switches_;
  Machine machine_;
};

}  // namespace

Machine read_hwloc_xml(const base::Xml& xml) { return HwlocReader(xml).read(); }

}  // namespace ringside::topology
