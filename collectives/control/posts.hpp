#pragma once

// A control plane's posts as JSON. Posting can fail where the network has, and that changes nothing.

#include "collectives/control/control_plane.hpp"
#include "platform/base/json.hpp"

namespace ringside::collectives {

inline void post(ControlPlane& control, int to, const nlohmann::json& message) {
  try {
    std::string bytes;
    nlohmann::json::to_cbor(message, bytes);
    control.post(to, bytes);
  } catch (const Error&) {
    return;
  }
}

inline void post_to_others(ControlPlane& control, const nlohmann::json& message) {
  for (int rank = 0; rank < control.size(); ++rank) {
    if (rank != control.rank()) post(control, rank, message);
  }
}

inline std::optional<nlohmann::json> take_post(ControlPlane& control) {
  try {
    const std::optional<std::string> bytes = control.take_post();
    if (!bytes) return std::nullopt;
    return std::optional<nlohmann::json>(std::in_place, nlohmann::json::from_cbor(*bytes));
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace ringside::collectives
