#include "runtime/script/hang.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace ringside::script {
namespace {

/// Ranks that are at the same place.
struct Group {
  std::vector<int> ranks;
  Position position;
  bool is_stuck;
};

/// A host runs ahead of its GPU, so a rank may wait for another in any call that reads a result. So only those that are
/// furthest behind are at fault, of the ones that are not known to be waiting.
std::vector<Group> groups_of(const std::map<int, Position>& positions) {
  std::uint64_t fewest_calls = UINT64_MAX;
  for (const auto& [rank, position] : positions) {
    if (!position.waiting && !position.ended) fewest_calls = std::min(fewest_calls, position.calls);
  }
  std::vector<Group> groups;
  for (const auto& [rank, position] : positions) {
    if (position.ended) continue;
    const Group own{{rank}, position, !position.waiting && position.calls == fewest_calls};
    const auto same = std::ranges::find_if(groups, [&](const Group& group) {
      return group.is_stuck == own.is_stuck && group.position.step == own.position.step &&
             group.position.stack == own.position.stack;
    });
    if (same == groups.end()) {
      groups.push_back(own);
    } else {
      same->ranks.push_back(rank);
    }
  }
  std::ranges::stable_sort(groups, {},
                           [](const Group& group) { return std::pair(!group.is_stuck, group.ranks.size()); });
  return groups;
}

std::string describe(const collectives::ControlPlane& control, const Group& group) {
  const bool is_one = group.ranks.size() == 1;
  const std::uint64_t step = group.position.step;
  return fmt::format("\n{} {} {} {}:\n{}", control.describe_each(group.ranks), is_one ? "is" : "are",
                     group.is_stuck ? "stuck" : "waiting", step == 0 ? "at start-up" : fmt::format("in step {}", step),
                     group.position.stack);
}

}  // namespace

std::string describe_hang(const collectives::ControlPlane& control, const std::map<int, Position>& positions,
                          const std::vector<int>& silent, base::Seconds timeout) {
  std::string text = fmt::format("the job has made no progress for {:g} s (if that is no hang, raise --hang-timeout)",
                                 timeout.count());
  if (!silent.empty())
    text += fmt::format("\nno answer from {}: dead, stopped or cut off", control.describe_each(silent));
  std::vector<int> ended;
  for (const auto& [rank, position] : positions) {
    if (position.ended) ended.push_back(rank);
  }
  if (!ended.empty()) text += fmt::format("\nthe script has ended on {}", control.describe_each(ended));

  const std::vector<Group> groups = groups_of(positions);
  if (silent.empty() && ended.empty() && !groups.empty() && !groups.front().is_stuck)
    text += "\nevery rank is waiting for another, as when they make different collective calls";
  constexpr std::size_t kShownGroups = 8;
  for (std::size_t index = 0; index < std::min(kShownGroups, groups.size()); ++index)
    text += describe(control, groups[index]);
  if (groups.size() > kShownGroups)
    text += fmt::format("\nother ranks are in {} more places", groups.size() - kShownGroups);
  return text;
}

}  // namespace ringside::script
