#include "platform/topology/machine/pci_address.hpp"

#include <fmt/core.h>

#include "platform/base/text.hpp"

namespace ringside::topology {

std::optional<PciAddress> PciAddress::parse(std::string_view text) {
  const auto fields = base::split(base::trim(text), ':');
  const auto slot = base::split(fields.back(), '.');
  if (fields.size() < 2 || fields.size() > 3 || slot.size() != 2) return std::nullopt;
  const auto domain = fields.size() == 3 ? base::parse_integer<unsigned>(fields[0], 16) : 0U;
  const auto bus = base::parse_integer<unsigned>(fields[fields.size() - 2], 16);
  const auto device = base::parse_integer<unsigned>(slot[0], 16);
  const auto function = base::parse_integer<unsigned>(slot[1], 16);
  if (!domain || !bus || !device || !function || *bus > 0xff || *device > 0xff || *function > 0xf) return std::nullopt;
  return PciAddress{*domain, *bus, *device, *function};
}

std::string PciAddress::to_string() const {
  return fmt::format("{:04x}:{:02x}:{:02x}.{:x}", domain, bus, device, function);
}

}  // namespace ringside::topology
