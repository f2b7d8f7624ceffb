#include "tools/doctor/peer_traffic.hpp"

#include <fmt/format.h>
#include <linux/pci_regs.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <optional>
#include <set>

#include "platform/base/text.hpp"
#include "tools/doctor/link_checks.hpp"

namespace ringside::doctor {
namespace {

struct Peer {
  bool is_gpu;
  /// The addresses from its root port down to the device itself.
  std::vector<std::string> route;
};

/// Whether a port's ACS sends peers' traffic up to the root complex. Empty if the registers cannot be read: all but
/// the first 64 bytes are for root alone.
std::optional<bool> redirects(const std::filesystem::path& port) {
  std::array<unsigned char, PCI_CFG_SPACE_EXP_SIZE + 8> bytes{};
  std::ifstream config(port / "config", std::ios::binary);
  config.read(reinterpret_cast<char*>(bytes.data()), PCI_CFG_SPACE_EXP_SIZE);
  if (config.gcount() < PCI_CFG_SPACE_SIZE) return std::nullopt;
  const auto word = [&](unsigned at) { return bytes.at(at) + 256U * bytes.at(at + 1); };
  std::set<unsigned> seen;
  for (unsigned at = PCI_CFG_SPACE_SIZE; at >= PCI_CFG_SPACE_SIZE && seen.insert(at).second;) {
    const unsigned header = word(at) | word(at + 2) << 16U;
    if (PCI_EXT_CAP_ID(header) == PCI_EXT_CAP_ID_ACS) return (word(at + PCI_ACS_CTRL) & (PCI_ACS_RR | PCI_ACS_CR)) != 0;
    at = PCI_EXT_CAP_NEXT(header);
  }
  return false;
}

std::vector<Peer> find_peers(const topology::Machine& machine, const std::filesystem::path& devices) {
  std::vector<Peer> peers;
  const auto add = [&](const topology::Attachment& at, bool is_gpu) {
    if (!at.pci) return;
    std::error_code absent;
    const std::filesystem::path device = std::filesystem::canonical(devices / at.pci->to_string(), absent);
    // A hypervisor needs ACS and the IOMMU for the devices that it passes through.
    if (absent || std::filesystem::read_symlink(device / "driver", absent).filename() == "vfio-pci") return;
    Peer& peer = peers.emplace_back(Peer{is_gpu, {}});
    for (const std::filesystem::path& part : device) {
      if (topology::PciAddress::parse(part.string())) peer.route.push_back(part);
    }
    if (peer.route.empty()) peers.pop_back();
  };
  for (const topology::Gpu& gpu : machine.gpus) {
    if (gpu.accessible && !is_on_superchip(gpu)) add(gpu.at, true);
  }
  for (const topology::Nic& nic : machine.nics) {
    if (nic.rdma && nic.up) add(nic.at, false);
  }
  return peers;
}

/// The switches' ports that lie between a GPU and a peer under the same root port. Other traffic passes through the
/// root complex in any case.
std::set<std::string> ports_between(const std::vector<Peer>& peers) {
  std::set<std::string> ports;
  for (const Peer& from : peers) {
    for (const Peer& to : peers) {
      const auto fork = std::ranges::mismatch(from.route, to.route).in1;
      if ((from.is_gpu || to.is_gpu) && fork != from.route.begin() && fork != from.route.end())
        ports.insert(fork, from.route.end() - 1);
    }
  }
  return ports;
}

}  // namespace

Findings check_peer_traffic(const topology::Machine& machine, const std::filesystem::path& sysfs) {
  const std::filesystem::path devices = sysfs / "bus/pci/devices";
  const std::vector<Peer> peers = find_peers(machine, devices);
  Findings findings;
  std::vector<std::string> redirecting;
  bool unreadable = false;
  for (const std::string& port : ports_between(peers)) {
    const std::optional<bool> answer = redirects(devices / port);
    if (answer.value_or(false)) redirecting.push_back(port);
    unreadable = unreadable || !answer;
  }
  if (!redirecting.empty()) {
    warn(findings,
         fmt::format("ACS sends the GPUs' peer traffic through the CPU, at the PCIe switch port{} {}",
                     redirecting.size() == 1 ? "" : "s", fmt::join(redirecting, ", ")),
         "turn ACS off in the firmware, or after each boot with 'setpci -s PORT ECAP_ACS+0x6.w=0000'");
  }
  if (unreadable)
    note(findings, "ACS was not checked, since the PCIe switches' registers cannot be read", "run this as root");
  std::vector<std::string> translated;
  for (const Peer& peer : peers) {
    // "DMA" or "DMA-FQ", as against "identity".
    if (peer.is_gpu && base::first_line(devices / peer.route.back() / "iommu_group/type").starts_with("DMA"))
      translated.push_back(peer.route.back());
  }
  if (!translated.empty() && peers.size() > 1) {
    warn(findings,
         fmt::format("the IOMMU translates the addresses of {}, which can slow or hang peer traffic over PCIe",
                     gpus_named(translated)),
         "boot with iommu=pt, or turn the IOMMU off");
  }
  return findings;
}

}  // namespace ringside::doctor
