#include "runtime/session/agreement.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "platform/base/json.hpp"

namespace ringside::session {

using nlohmann::json;

std::vector<std::string> differing_facts(const json& own, const json& other, Labeler label_of) {
  std::vector<std::string> keys;
  for (const auto& [key, value] : own.items()) {
    if (other.contains(key) && !other[key].is_null() && other[key] != value) keys.push_back(key);
  }
  std::stable_partition(keys.begin(), keys.end(),
                        [&](const std::string& key) { return !label_of(key).starts_with("the hash"); });
  return keys;
}

void agree(collectives::ControlPlane& control, const std::string& phase, const json& facts, Labeler label_of) {
  const auto all = control.exchange(phase, facts);
  for (int rank = 1; rank < control.size(); ++rank) {
    for (const std::string& key : differing_facts(all[0], all[rank], label_of)) {
      throw InputError(fmt::format("ranks disagree on {}: {} has {}, but {} has {}", label_of(key), control.describe(0),
                                   all[0][key].dump(), control.describe(rank), all[rank][key].dump()));
    }
  }
}

std::string first_objection(collectives::ControlPlane& control, const std::string& phase,
                            const std::string& objection) {
  const auto all = control.exchange(phase, objection);
  if (std::count(all.begin(), all.end(), objection) == std::ssize(all)) return objection;
  const auto first = std::find_if(all.begin(), all.end(), [](const std::string& theirs) { return !theirs.empty(); });
  return fmt::format("{}: {}", control.describe(static_cast<int>(first - all.begin())), first->get<std::string>());
}

}  // namespace ringside::session
