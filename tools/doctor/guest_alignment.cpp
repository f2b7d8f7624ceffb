#include "tools/doctor/guest_alignment.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include <ringside/error.hpp>

#include "platform/base/text.hpp"

namespace ringside::doctor {
namespace {

using base::XmlNode;

XmlNode child_of(XmlNode parent, const char* name) {
  return parent.child(name).empty() ? parent.append_child(name) : parent.child(name);
}

void remove_all(XmlNode parent, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    while (parent.remove_child(name)) continue;
  }
}

std::string hex(unsigned value, int digits) { return fmt::format("0x{:0{}x}", value, digits); }

void set_address(XmlNode address, const topology::PciAddress& pci) {
  base::set_attributes(address, {{"domain", hex(pci.domain, 4)},
                                 {"bus", hex(pci.bus, 2)},
                                 {"slot", hex(pci.device, 2)},
                                 {"function", hex(pci.function, 1)}});
}

/// The address of a card, whose functions stay together.
topology::PciAddress card_of(topology::PciAddress address) {
  address.function = 0;
  return address;
}

class Aligner {
 public:
  Aligner(const base::Xml& original, const topology::Machine& host, std::vector<int> gpus)
      : original_(original), guest_(read_guest(original)), host_(host), gpus_(std::move(gpus)) {
    domain_ = document_.append_copy(original.root());
    devices_ = child_of(domain_, "devices");
    if (gpus_.empty()) {
      for (const Guest::Device& device : guest_.devices) {
        if (const auto gpu = host.find_gpu(device.on_host)) gpus_.push_back(*gpu);
      }
    }
    if (gpus_.empty()) throw InputError("the domain passes through no GPU of this host: choose some with --gpus");
    for (const int gpu : gpus_) {
      const topology::Attachment& at = host.gpus[gpu].at;
      if (!at.pci || !at.numa_node)
        throw InputError(fmt::format("the host's description lacks the PCI address or the NUMA node of GPU {}",
                                     host.gpu_label(gpu)));
      cards_by_node_[*at.numa_node].insert(card_of(*at.pci));
    }
  }

  AlignedGuest run() {
    place_cpus_and_memory();
    gather_devices();
    remove_old_buses();
    add_buses();
    return {base::xml_text(domain_), notes_};
  }

 private:
  /// The last cores of a node come first, since the host's own work favours the early ones.
  [[nodiscard]] std::vector<topology::CpuSet> cores_on(int id) const {
    const topology::NumaNode* node = host_.node(id);
    std::vector<topology::CpuSet> cores(host_.cores.rbegin(), host_.cores.rend());
    const topology::CpuSet usable = node != nullptr ? node->cpus & host_.allowed_cpus : topology::CpuSet();
    std::erase_if(cores, [&](const topology::CpuSet& core) { return !usable.includes(core); });
    if (node == nullptr || cores.empty() || !node->usable_memory)
      throw InputError(fmt::format("host node {} has no CPUs or no memory to give a guest", id));
    return cores;
  }

  /// Each of a node's GPUs has an equal share of its cores. The guest takes its own GPUs' shares before any other, so
  /// that guests with different GPUs get different cores.
  [[nodiscard]] std::vector<topology::CpuSet> cores_to_take(int node, std::size_t count) const {
    const std::vector<topology::CpuSet> cores = cores_on(node);
    std::vector<bool> is_chosen;
    for (int gpu = 0; gpu < std::ssize(host_.gpus); ++gpu) {
      if (host_.gpus[gpu].at.numa_node == node) is_chosen.push_back(std::ranges::count(gpus_, gpu) > 0);
    }
    std::vector<topology::CpuSet> taken;
    for (const bool own : {true, false}) {
      for (std::size_t core = 0; core < cores.size() && taken.size() < count; ++core) {
        if (is_chosen[core * is_chosen.size() / cores.size()] == own) taken.push_back(cores[core]);
      }
    }
    return taken;
  }

  void place_cpus_and_memory() {
    const std::size_t cells = cards_by_node_.size();
    std::size_t threads = SIZE_MAX;
    std::size_t cores = SIZE_MAX;
    std::uint64_t share = guest_.memory_kibibytes / cells;
    for (const auto& [node, cards] : cards_by_node_) {
      const std::vector<topology::CpuSet> there = cores_on(node);
      cores = std::min(cores, there.size());
      // A tenth stays with the host.
      if (const std::uint64_t bytes = host_.node(node)->memory_bytes) share = std::min(share, bytes / 1024 / 10 * 9);
      for (const topology::CpuSet& core : there) threads = std::min(threads, core.size());
    }
    cores = std::clamp<std::size_t>(guest_.pins.size() / cells / threads, 1, cores);
    const std::size_t each = cores * threads;
    // Huge pages need each cell's memory in whole gibibytes.
    const std::uint64_t grain = share >= 1U << 20U ? 1U << 20U : 2048;
    const std::uint64_t memory = std::max(grain, share / grain * grain);
    if (each * cells != guest_.pins.size() || memory * cells != guest_.memory_kibibytes) {
      notes_.push_back(fmt::format(
          "to fit {} on whole cores and in their nodes' memory, the guest now has {} vCPUs and {} MiB, not {} and {}",
          base::counted(cells, "equal cell"), each * cells, memory * cells / 1024, guest_.pins.size(),
          guest_.memory_kibibytes / 1024));
    }

    remove_all(domain_, {"currentMemory", "vcpus", "numatune"});
    base::set_attributes(child_of(domain_, "memory"), {{"unit", "KiB"}}).text() =
        std::to_string(memory * cells).c_str();
    child_of(domain_, "vcpu").remove_attributes();
    base::set_attributes(domain_.child("vcpu"), {{"placement", "static"}}).text() =
        std::to_string(each * cells).c_str();
    XmlNode cputune = domain_.child("cputune").empty() ? domain_.insert_child_after("cputune", domain_.child("vcpu"))
                                                       : domain_.child("cputune");
    const XmlNode numatune = domain_.insert_child_after("numatune", cputune);
    const XmlNode cpu = child_of(domain_, "cpu");
    remove_all(cputune, {"vcpupin"});
    remove_all(cpu, {"topology", "numa"});
    base::add_element(
        cpu, "topology",
        {{"sockets", std::to_string(cells)}, {"cores", std::to_string(cores)}, {"threads", std::to_string(threads)}});
    const XmlNode numa = base::add_element(cpu, "numa", {});
    topology::CpuSet nodes;
    for (const auto& [node, cards] : cards_by_node_) nodes.insert(node);
    keep_helpers_near(cputune, nodes);
    base::add_element(numatune, "memory", {{"mode", "strict"}, {"nodeset", nodes.to_string()}});
    for (std::size_t cell = 0; const int node : nodes) {
      const std::vector<topology::CpuSet> there = cores_to_take(node, cores);
      for (std::size_t index = 0; index < each; ++index) {
        const int host_cpu =
            *(there[cores - 1 - index / threads].begin() + static_cast<std::ptrdiff_t>(index % threads));
        base::add_element(cputune, "vcpupin",
                          {{"vcpu", std::to_string(cell * each + index)}, {"cpuset", std::to_string(host_cpu)}});
      }
      base::add_element(numatune, "memnode",
                        {{"cellid", std::to_string(cell)}, {"mode", "strict"}, {"nodeset", std::to_string(node)}});
      base::add_element(numa, "cell",
                        {{"id", std::to_string(cell)},
                         {"cpus", fmt::format("{}-{}", cell * each, (cell + 1) * each - 1)},
                         {"memory", std::to_string(memory)},
                         {"unit", "KiB"}});
      ++cell;
    }
  }

  void keep_helpers_near(XmlNode cputune, const topology::CpuSet& nodes) {
    topology::CpuSet near;
    for (const int node : nodes) near |= host_.node(node)->cpus;
    if (near.includes(guest_.helper_pins)) return;
    near = near & host_.allowed_cpus;
    for (const char* name : {"emulatorpin", "iothreadpin"}) {
      for (const XmlNode pin : cputune.children(name)) base::set_attributes(pin, {{"cpuset", near.to_string()}});
    }
    notes_.push_back(fmt::format("the emulator and I/O threads now run on CPUs {}", near.to_string()));
  }

  /// Adds the chosen GPUs, drops the others, and notes which cards can go under a cell.
  void gather_devices() {
    for (const XmlNode device : std::vector(devices_.begin(), devices_.end())) {
      const auto address = passed_through(original_, device);
      if (!address) continue;
      const auto gpu = host_.find_gpu(host_.find_gpu(*address) ? *address : card_of(*address));
      if (gpu && std::ranges::count(gpus_, *gpu) == 0) {
        notes_.push_back(fmt::format("{} is no longer passed through", address->to_string()));
        devices_.remove_child(device);
        continue;
      }
      passed_[*address] = device;
      for (const topology::Nic& nic : host_.nics) {
        if (nic.at.pci == address && cards_by_node_.contains(nic.at.numa_node.value_or(-1)))
          cards_by_node_[nic.at.numa_node.value_or(-1)].insert(card_of(*address));
      }
    }
    for (const int gpu : gpus_) {
      const topology::PciAddress address = host_.gpus[gpu].at.pci.value_or(topology::PciAddress{});
      if (passed_.contains(address)) continue;
      XmlNode device = passed_[address] =
          base::add_element(devices_, "hostdev", {{"mode", "subsystem"}, {"type", "pci"}, {"managed", "yes"}});
      set_address(device.append_child("source").append_child("address"), address);
    }
  }

  /// The old expander buses belong to the old cells. libvirt finds new addresses for any other devices that were on
  /// them.
  void remove_old_buses() {
    std::vector<XmlNode> on_expanders(devices_.begin(), devices_.end());
    std::erase_if(on_expanders, [&](XmlNode device) { return expander_of(original_, device).empty(); });
    for (XmlNode device : on_expanders) {
      if (is_pci_controller(device)) {
        devices_.remove_child(device);
      } else {
        device.remove_child("address");
      }
    }
  }

  XmlNode add_controller(const char* model) {
    const auto taken = [&](XmlNode other) {
      return is_pci_controller(other) && other.attribute("index").as_uint() == last_index_;
    };
    do {
      ++last_index_;
    } while (!devices_.find_child(taken).empty());
    return base::add_element(devices_, "controller",
                             {{"type", "pci"}, {"index", std::to_string(last_index_)}, {"model", model}});
  }

  static void plug(XmlNode device, const topology::PciAddress& address, bool multifunction) {
    remove_all(device, {"address"});
    const XmlNode element = base::add_element(device, "address", {{"type", "pci"}});
    set_address(element, address);
    if (multifunction) base::set_attributes(element, {{"multifunction", "on"}});
  }

  void add_buses() {
    // libvirt's default machine is i440fx, which has only the older kind of expander.
    const std::string_view machine = domain_.child("os").child("type").attribute("machine").value();
    const bool express = machine.find("q35") != std::string_view::npos || machine.starts_with("virt");
    int first_bus = 255;
    for (int cell = 0; const auto& [node, cards] : cards_by_node_) {
      first_bus -= static_cast<int>(cards.size()) + 2;
      if (cards.size() > 31 || first_bus < 64) throw InputError("the guest has too many devices for its PCI buses");
      XmlNode target = base::add_element(add_controller(express ? "pcie-expander-bus" : "pci-expander-bus"), "target",
                                         {{"busNr", std::to_string(first_bus)}});
      target.append_child("node").text() = cell++;
      const unsigned expander = last_index_;
      for (unsigned slot = 0; const topology::PciAddress& card : cards) {
        if (express) plug(add_controller("pcie-root-port"), {.bus = expander, .device = slot}, false);
        std::vector<XmlNode> functions;
        for (const auto& [address, device] : passed_) {
          if (card_of(address) == card) functions.push_back(device);
        }
        for (unsigned function = 0; function < functions.size(); ++function) {
          plug(functions[function], {.bus = last_index_, .device = express ? 0 : slot, .function = function},
               function == 0 && functions.size() > 1);
        }
        ++slot;
      }
    }
  }

  const base::Xml& original_;
  Guest guest_;
  const topology::Machine& host_;
  std::vector<int> gpus_;
  pugi::xml_document document_;
  XmlNode domain_;
  XmlNode devices_;
  std::map<int, std::set<topology::PciAddress>> cards_by_node_;
  std::map<topology::PciAddress, XmlNode> passed_;
  unsigned last_index_ = 0;
  std::vector<std::string> notes_;
};

}  // namespace

AlignedGuest align_guest(const base::Xml& domain, const topology::Machine& host, std::vector<int> gpus) {
  return Aligner(domain, host, std::move(gpus)).run();
}

}  // namespace ringside::doctor
