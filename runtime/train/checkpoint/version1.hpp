#pragma once

#include <nlohmann/json_fwd.hpp>

namespace ringside::train {

/// Gives the `state.json` of a checkpoint of version 1 the fields of today's version. Version 1 kept its facts under
/// the words of messages, and the optimizer and the schedule as sentences. Throws if it lacks what that version had.
void upgrade_from_version_1(nlohmann::json& state);

}  // namespace ringside::train
