#pragma once

#include <string>

#include "platform/topology/machine/machine.hpp"

namespace ringside::topology {

/// A tree of sockets, nodes, switches and devices, then a matrix of the links between GPUs and to network cards.
std::string machine_text(const Machine& machine);

/// The same tree as a picture, with the NVLinks as arcs. It refers to nothing outside itself.
std::string machine_svg(const Machine& machine);

}  // namespace ringside::topology
