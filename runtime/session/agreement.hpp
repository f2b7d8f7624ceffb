#pragma once

// Finds differences between ranks before they can hang a collective or let the ranks drift apart.

#include <nlohmann/json_fwd.hpp>

#include <string>
#include <vector>

#include "collectives/control/control_plane.hpp"

namespace ringside::session {

/// Gives the words that a message uses for a key.
using Labeler = std::string (*)(const std::string& key);
inline std::string as_it_is(const std::string& key) { return key; }

/// The keys that two objects both have, and whose values differ. A hash tells least, so those come last.
std::vector<std::string> differing_facts(const nlohmann::json& own, const nlohmann::json& other, Labeler label_of);

/// Throws on every rank, naming a difference, unless all ranks have the same object of facts. Collective.
void agree(collectives::ControlPlane& control, const std::string& phase, const nlohmann::json& facts,
           Labeler label_of = as_it_is);

/// The first of the ranks' objections that is not empty, naming its rank unless all have it. Collective.
std::string first_objection(collectives::ControlPlane& control, const std::string& phase, const std::string& objection);

}  // namespace ringside::session
