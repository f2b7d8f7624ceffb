#include "platform/topology/machine/formats/nccl_xml.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include <ringside/error.hpp>

namespace ringside::topology {
namespace {

constexpr int kSwitchClass = 0x0604;
constexpr int kNvSwitchClass = 0x068000;

class NcclReader {
 public:
  explicit NcclReader(const base::Xml& xml) : xml_(xml) {}

  NcclTopology read() {
    if (xml_.root().name() != std::string_view("system"))
      xml_.refuse(xml_.root(), "this is not an NCCL topology file: expected <system>");
    if (!xml_.root().child("cpu")) xml_.refuse(xml_.root(), "it has no <cpu> element");
    const std::string_view host_hash = xml_.root().child("cpu").attribute("host_hash").value();
    std::vector<CpuSet> groups;
    for (const base::XmlNode cpu : xml_.root().children("cpu")) {
      if (cpu.attribute("host_hash").value() != host_hash)
        xml_.refuse(cpu, "the file describes several hosts: keep only the <cpu> elements that have one host_hash");
      Attachment at = read_cpu(cpu);
      if (!at.cpus.empty()) groups.push_back(at.cpus);
      at.path = {fmt::format("cpu{}", cpu.attribute("numaid").value())};
      for (const base::XmlNode pci : cpu.children("pci")) read_pci(pci, at);
      for (const base::XmlNode nic : cpu.children("nic")) add_nic(nic, at, false);
    }
    Machine& machine = file_.machine;
    machine.infer_cores(groups);
    machine.allowed_cpus = machine.all_cpus();
    std::ranges::sort(machine.nodes, {}, &NumaNode::id);
    for (int gpu = 0; gpu < std::ssize(gpu_elements_); ++gpu) read_links(gpu);
    machine.sort_devices();
    return file_;
  }

 private:
  void fault(base::XmlNode node, const std::string& cause) { file_.faults.push_back({xml_.line_of(node), cause}); }

  Attachment read_cpu(base::XmlNode cpu) {
    const int id = xml_.required(cpu, "numaid", xml_.integer(cpu, "numaid"));
    const CpuSet cpus = xml_.attribute(cpu, "affinity", "a CPU mask", CpuSet::parse_mask).value_or(CpuSet());
    file_.machine.cpu_vendor =
        std::string_view(cpu.attribute("arch").value()).starts_with("ppc") ? "POWER" : cpu.attribute("vendor").value();
    file_.machine.cpu_model = cpu.attribute("modelid").as_int();
    if (id < 0) return {.cpus = cpus};
    if (id >= CpuSet::kMaxCpus) xml_.refuse(cpu, fmt::format("NUMA nodes are numbered below {}", CpuSet::kMaxCpus));
    if (const NumaNode* known = file_.machine.node(id)) {
      if (known->cpus != cpus) fault(cpu, fmt::format("NUMA node {} is listed twice, with different CPUs", id));
      return {.numa_node = id, .cpus = cpus};
    }
    if (const auto others = file_.machine.nodes_of(cpus); !others.empty()) {
      fault(cpu, fmt::format("NUMA nodes {} and {} both claim CPUs {}", others.front(), id,
                             (cpus & file_.machine.node(others.front())->cpus).to_string()));
    }
    file_.machine.nodes.push_back({.id = id, .cpus = cpus});
    return {.numa_node = id, .cpus = cpus};
  }

  void read_pci(base::XmlNode pci, Attachment at) {
    const PciAddress address =
        xml_.required(pci, "busid", xml_.attribute(pci, "busid", "a PCI address", PciAddress::parse));
    const int pci_class = xml_.integer(pci, "class").value_or(0) >> 8;
    if (!pci.child("pci").empty() || pci_class == kSwitchClass) {
      at.path.push_back(address.to_string());
      for (const base::XmlNode child : pci.children("pci")) read_pci(child, at);
      return;
    }
    if (!addresses_.insert(address).second)
      return fault(pci, fmt::format("device {} is listed twice", address.to_string()));
    file_.devices.push_back({xml_.line_of(pci), address, at.numa_node});
    at.pci = address;
    at.link_bandwidth = pcie_bandwidth(pci.attribute("link_speed").as_double(), pci.attribute("link_width").as_int());
    const base::XmlNode gpu = pci.child("gpu");
    const bool rccl = xml_.root().attribute("version").as_int() == 2 || !gpu.attribute("gcn").empty();
    const int vendor_code = xml_.integer(pci, "vendor").value_or(rccl ? 0x1002 : 0x10de);
    if (const auto vendor = gpu_vendor(vendor_code, gpu.empty() ? pci_class : 0x0302)) {
      file_.machine.gpus.push_back(
          {.at = at, .vendor = *vendor, .generation = rccl ? 0 : gpu.attribute("sm").as_int()});
      gpu_elements_.push_back(gpu);
    } else if (!pci.child("nic").empty() || pci_class >> 8 == 0x02) {
      add_nic(pci.child("nic"), at, pci_class == 0x0207);
    } else if (pci_class == 0 && !file_.classless_line) {
      file_.classless_line = xml_.line_of(pci);
    }
  }

  void add_nic(base::XmlNode nic, const Attachment& at, bool infiniband) {
    const base::XmlNode net = nic.child("net");
    const bool rdma = infiniband || net.attribute("gdr").as_bool() || net.attribute("port").as_int() > 0;
    file_.machine.nics.push_back({.at = at, .name = net.attribute("name").value(), .rdma = rdma});
    if (const int megabits = net.attribute("speed").as_int(); megabits > 0)
      file_.machine.nics.back().bandwidth = megabits / 8000.0;
  }

  void read_links(int gpu) {
    int to_switches = 0;
    for (const base::XmlNode link : gpu_elements_[gpu].children()) {
      if (link.name() != std::string_view("nvlink") && link.name() != std::string_view("xgmi")) continue;
      const int count = xml_.integer(link, "count").value_or(1);
      if (count < 0 || count > 1024) xml_.refuse(link, fmt::format("a GPU cannot have {} links", count));
      if (xml_.integer(link, "tclass") == kNvSwitchClass) {
        to_switches += count;
      } else if (const auto target = PciAddress::parse(link.attribute("target").value())) {
        // A dump keeps links to GPUs that were no part of its job.
        if (const auto peer = file_.machine.find_gpu(*target)) file_.machine.link_gpus(gpu, peer, count);
      }
    }
    if (to_switches > 1024) xml_.refuse(gpu_elements_[gpu], fmt::format("a GPU cannot have {} links", to_switches));
    file_.machine.link_gpus(gpu, std::nullopt, to_switches);
  }

  const base::Xml& xml_;
  NcclTopology file_;
  std::set<PciAddress> addresses_;
  std::vector<base::XmlNode> gpu_elements_;
};

/// As sysfs writes a `cpumap`.
std::string mask_of(const CpuSet& cpus) {
  std::vector<unsigned> words(cpus.last() / 32 + 1);
  for (const int cpu : cpus) words[words.size() - 1 - cpu / 32] |= 1U << (cpu % 32);
  return fmt::format("{:08x}", fmt::join(words, ","));
}

/// The speed of a link of 16 lanes that carries about this many GB/s, as sysfs spells it.
const char* link_speed(double bandwidth) {
  if (bandwidth > 70) return "64.0 GT/s PCIe";
  if (bandwidth > 35) return "32.0 GT/s PCIe";
  return bandwidth > 17 ? "16 GT/s" : "8 GT/s";
}

base::XmlNode find_or_add(base::XmlNode parent, const char* name, const char* key, const std::string& value) {
  const base::XmlNode child = parent.find_child_by_attribute(name, key, value.c_str());
  return child.empty() ? base::add_element(parent, name, {{key, value}}) : child;
}

void add_pci_path(base::XmlNode system, const Machine& machine, const Attachment& at, const char* pci_class) {
  base::XmlNode parent = find_or_add(system, "cpu", "numaid", std::to_string(at.numa_node.value_or(-1)));
  const NumaNode* node = machine.node(at.numa_node);
  if (node != nullptr && !node->cpus.empty() && parent.attribute("affinity").empty()) {
    parent.append_attribute("affinity") = mask_of(node->cpus).c_str();
  }
  for (std::size_t level = 1; level < at.path.size(); ++level) {
    parent = find_or_add(parent, "pci", "busid", at.path[level]);
    if (!parent.attribute("class").empty()) continue;
    // NCCL would fill in a missing speed from sysfs, which knows nothing of an invented switch.
    const char* speed = link_speed(at.link_capacity.value_or(at.link_bandwidth.value_or(0)));
    base::set_attributes(parent, {{"class", "0x060400"}, {"link_speed", speed}, {"link_width", "16"}});
  }
  find_or_add(parent, "pci", "busid", at.pci.value_or(PciAddress{}).to_string()).append_attribute("class") = pci_class;
}

}  // namespace

NcclTopology read_nccl_topology(const base::Xml& xml) { return NcclReader(xml).read(); }

Machine NcclTopology::whole_machine(const base::Source& source) const {
  if (!faults.empty()) source.refuse(faults.front().line, faults.front().cause);
  if (classless_line && machine.gpus.empty()) {
    source.refuse(*classless_line,
                  "the file is incomplete: it names no GPU, and its devices have no class, so it has a meaning "
                  "only on its own host (check it there with 'ringside doctor --nccl-topology')");
  }
  return machine;
}

std::string nccl_topology_xml(const Machine& machine) {
  if (machine.gpus.empty()) throw InputError("the machine has no GPU to describe to NCCL");
  pugi::xml_document document;
  const base::XmlNode system = base::add_element(document, "system", {{"version", "1"}});
  for (int index = 0; index < std::ssize(machine.gpus); ++index) {
    const Attachment& at = machine.gpus[index].at;
    if (!at.pci) throw InputError("NCCL matches GPUs by PCI address, and this description has none");
    if (!at.numa_node) {
      throw InputError(
          fmt::format("the NUMA node of GPU {} is unknown: run 'ringside probe' first", machine.gpu_label(index)));
    }
    add_pci_path(system, machine, at, "0x030200");
  }
  for (const Nic& nic : machine.nics) {
    if (nic.at.pci && nic.at.numa_node) add_pci_path(system, machine, nic.at, nic.rdma ? "0x020700" : "0x020000");
  }
  return base::xml_text(system);  // NCCL's own parser refuses tabs and an <?xml?> line.
}

}  // namespace ringside::topology
