#pragma once

#include <map>
#include <string>

#include "collectives/control/control_plane.hpp"
#include "platform/base/json.hpp"

namespace ringside::script {

/// Where a rank's script is.
struct Position {
  /// The step that it is in, from 1; 0 before training has begun.
  std::uint64_t step = 0;
  /// How many passes, optimizer steps and collectives it has begun or ended. Ranks that keep in step have as many.
  std::uint64_t calls = 0;
  /// It is known to be waiting for other ranks.
  bool waiting = false;
  bool ended = false;
  /// The innermost call comes last.
  std::string stack{};
};

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Position, step, calls, waiting, ended, stack)

/// Says which ranks are at fault and where the others wait, from the positions of those that have answered.
std::string describe_hang(const collectives::ControlPlane& control, const std::map<int, Position>& positions,
                          const std::vector<int>& silent, base::Seconds timeout);

}  // namespace ringside::script
