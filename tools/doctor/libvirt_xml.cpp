#include "tools/doctor/libvirt_xml.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "platform/base/text.hpp"

namespace ringside::doctor {
namespace {

constexpr int kMaxVcpus = 4096;

/// As Linux's lists, and "^3" takes one out.
std::optional<topology::CpuSet> parse_set(std::string_view text) {
  topology::CpuSet set;
  for (std::string_view item : base::split(text, ',')) {
    item = base::trim(item);
    const bool excluded = item.starts_with('^');
    const auto part = topology::CpuSet::parse_list(item.substr(excluded ? 1 : 0));
    if (!part) return std::nullopt;
    set = excluded ? set - *part : set | *part;
  }
  return set;
}

topology::CpuSet set_in(const base::Xml& xml, base::XmlNode node, const char* name) {
  return xml.attribute(node, name, "a list such as 0-3,^2", parse_set).value_or(topology::CpuSet());
}

std::uint64_t kibibytes_in(const base::Xml& xml, base::XmlNode memory, const char* number) {
  const std::string_view unit = memory.attribute("unit").as_string("KiB");
  const std::size_t power =
      std::string_view("bkmgt").find(static_cast<char>(std::tolower(unit.empty() ? 'k' : unit.front())));
  const auto amount = base::parse_integer<std::uint64_t>(base::trim(number));
  if (power == std::string_view::npos || !amount) xml.refuse(memory, "<memory> is not an amount with a known unit");
  auto bytes = static_cast<double>(*amount);
  for (std::size_t step = 0; step < power; ++step) bytes *= unit.size() == 2 ? 1000 : 1024;  // "GB", or "G" and "GiB".
  if (bytes > 1e18) xml.refuse(memory, "<memory> is absurdly large");
  return static_cast<std::uint64_t>(bytes / 1024);
}

void read_pins(const base::Xml& xml, Guest& guest) {
  const base::XmlNode vcpu = xml.root().child("vcpu");
  const int count = base::parse_integer(base::trim(vcpu.text().as_string("1"))).value_or(0);
  if (count < 1 || count > kMaxVcpus)
    xml.refuse(vcpu, fmt::format("<vcpu> must hold a number from 1 to {}", kMaxVcpus));
  guest.pins.assign(count, set_in(xml, vcpu, "cpuset"));
  for (const base::XmlNode pin : xml.root().child("cputune").children("vcpupin")) {
    const int number = xml.required(pin, "vcpu", xml.integer(pin, "vcpu"));
    if (number < 0 || number >= count)
      xml.refuse(pin, fmt::format("there is no vCPU {}: the guest has {}", number, count));
    guest.pins[number] = set_in(xml, pin, "cpuset");
  }
  for (const char* name : {"emulatorpin", "iothreadpin"}) {
    for (const base::XmlNode pin : xml.root().child("cputune").children(name))
      guest.helper_pins |= set_in(xml, pin, "cpuset");
  }
  const base::XmlNode topology = xml.root().child("cpu").child("topology");
  const auto factor = [&](const char* name) {
    return std::clamp(xml.integer(topology, name).value_or(1), 1, kMaxVcpus);
  };
  guest.threads_per_core = factor("threads");
  if (!topology.empty()) guest.vcpus_per_socket = count / factor("sockets");
}

void read_cells(const base::Xml& xml, Guest& guest) {
  const auto with_memory = [&](topology::CpuSet vcpus, std::uint64_t kibibytes, base::XmlNode tuning) {
    return Guest::Cell{std::move(vcpus), set_in(xml, tuning, "nodeset"),
                       tuning.attribute("mode").value() == std::string_view("interleave"), kibibytes};
  };
  const base::XmlNode numatune = xml.root().child("numatune");
  const topology::CpuSet all = parse_set(fmt::format("0-{}", guest.pins.size() - 1)).value_or(topology::CpuSet());
  for (const base::XmlNode cell : xml.root().child("cpu").child("numa").children("cell")) {
    const topology::CpuSet vcpus = set_in(xml, cell, "cpus");
    if (!all.includes(vcpus)) xml.refuse(cell, fmt::format("the guest has no vCPUs {}", (vcpus - all).to_string()));
    const int id = xml.integer(cell, "id").value_or(static_cast<int>(guest.cells.size()));
    const std::uint64_t kibibytes = kibibytes_in(xml, cell, cell.attribute("memory").as_string("0"));
    if (!guest.cells.emplace(id, with_memory(vcpus, kibibytes, numatune.child("memory"))).second)
      xml.refuse(cell, "two cells have this id");
  }
  if (guest.cells.empty()) guest.cells[0] = with_memory(all, guest.memory_kibibytes, numatune.child("memory"));
  for (const base::XmlNode memnode : numatune.children("memnode")) {
    const int id = xml.required(memnode, "cellid", xml.integer(memnode, "cellid"));
    if (!guest.cells.contains(id)) xml.refuse(memnode, fmt::format("the guest has no cell {}", id));
    guest.cells[id] = with_memory(guest.cells[id].vcpus, guest.cells[id].memory_kibibytes, memnode);
  }
}

}  // namespace

std::optional<topology::PciAddress> passed_through(const base::Xml& xml, base::XmlNode device) {
  const std::string_view name = device.name();
  const std::string_view type = device.attribute("type").value();
  const base::XmlNode address = device.child("source").child("address");
  if (address.empty() || !((name == "hostdev" && type == "pci") || (name == "interface" && type == "hostdev")))
    return std::nullopt;
  const auto part = [&](const char* field) { return static_cast<unsigned>(xml.integer(address, field).value_or(0)); };
  return topology::PciAddress{part("domain"), part("bus"), part("slot"), part("function")};
}

bool is_pci_controller(base::XmlNode device) {
  return device.name() == std::string_view("controller") && device.attribute("type").value() == std::string_view("pci");
}

base::XmlNode expander_of(const base::Xml& xml, base::XmlNode device) {
  const base::XmlNode devices = device.parent();
  for (int hops = 0; !device.empty(); ++hops) {
    if (std::string_view(device.attribute("model").value()).ends_with("expander-bus")) return device;
    // The "bus" of a guest's address is the index of a controller.
    const int bus = xml.integer(device.find_child_by_attribute("address", "type", "pci"), "bus").value_or(0);
    if (bus == 0) break;
    if (hops > 256) xml.refuse(device, "the PCI controllers form a loop");
    device = devices.find_child(
        [&](base::XmlNode other) { return is_pci_controller(other) && xml.integer(other, "index") == bus; });
  }
  return {};
}

Guest read_guest(const base::Xml& xml) {
  if (xml.root().name() != std::string_view("domain"))
    xml.refuse(xml.root(), "this is not a libvirt domain: expected <domain>");
  const base::XmlNode memory = xml.root().child("memory");
  Guest guest{.memory_kibibytes = kibibytes_in(xml, memory, memory.text().as_string("0"))};
  read_pins(xml, guest);
  read_cells(xml, guest);
  for (const base::XmlNode device : xml.root().child("devices").children()) {
    const auto address = passed_through(xml, device);
    if (!address) continue;
    const base::XmlNode node = expander_of(xml, device).child("target").child("node");
    const auto cell = base::parse_integer(base::trim(node.text().get()));
    if (!node.empty() && !guest.cells.contains(cell.value_or(-1)))
      xml.refuse(node, fmt::format("the guest has no cell '{:.20}'", node.text().get()));
    guest.devices.push_back({*address, cell});
  }
  return guest;
}

}  // namespace ringside::doctor
