#include "runtime/session/warnings.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "platform/base/json.hpp"

namespace ringside::session {

void Warnings::log_now(const std::string& warning) {
  if (!logged_.insert(warning).second) return;
  log_.warning(control_.size() > 1 ? fmt::format("{}: {}", control_.describe(control_.rank()), warning) : warning);
}

void Warnings::share(const std::vector<std::string>& own) {
  std::vector<std::pair<std::string, bool>> contribution;
  contribution.reserve(own.size());
  for (const std::string& text : own) contribution.emplace_back(text, logged_.contains(text));
  const auto contributions = control_.exchange("sharing warnings", contribution);

  std::vector<std::string> texts;
  std::map<std::string, std::set<int>> ranks_of;
  std::set<std::string> logged_somewhere;
  for (int rank = 0; rank < control_.size(); ++rank) {
    for (const auto& [text, is_logged] : contributions[rank].get<decltype(contribution)>()) {
      if (is_logged) logged_somewhere.insert(text);
      if (!ranks_of.contains(text)) texts.push_back(text);
      ranks_of[text].insert(rank);
    }
  }
  for (const std::string& text : texts) {
    const std::set<int>& ranks = ranks_of[text];
    const std::string line = std::ssize(ranks) == control_.size()
                                 ? text
                                 : control_.describe_some(*ranks.begin(), ranks.size()) + ": " + text;
    logged_.insert(text);
    if (std::find(all_.begin(), all_.end(), line) != all_.end()) continue;
    if (control_.rank() == 0 && !logged_somewhere.contains(text)) log_.warning(line);
    all_.push_back(line);
  }
}

}  // namespace ringside::session
