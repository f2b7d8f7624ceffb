#pragma once

#include <algorithm>
#include <vector>

#include "collectives/control/control_plane.hpp"
#include "platform/base/json.hpp"

namespace ringside::collectives {

/// As `ControlPlane::exchange`, for long arrays of plain values, which travel as their bytes.
template <class Value>
std::vector<std::vector<Value>> exchange_arrays(ControlPlane& control, const std::string& phase,
                                                const std::vector<Value>& own) {
  static_assert(std::is_trivially_copyable_v<Value>);
  const auto* first = reinterpret_cast<const std::uint8_t*>(own.data());
  std::vector<std::vector<Value>> all;
  for (const nlohmann::json& theirs :
       control.exchange(phase, nlohmann::json::binary({first, first + own.size() * sizeof(Value)}))) {
    const auto& bytes = theirs.get_binary();
    std::copy(bytes.begin(), bytes.end(),
              reinterpret_cast<std::uint8_t*>(all.emplace_back(bytes.size() / sizeof(Value)).data()));
  }
  return all;
}

}  // namespace ringside::collectives
