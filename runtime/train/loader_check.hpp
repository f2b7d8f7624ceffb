#pragma once

#include "pipeline/loader/batch_info.hpp"
#include "runtime/session/rank.hpp"

namespace ringside::train {

/// Makes sure that the ranks' loaders go together, and passes on what a loader has to warn of.
class LoaderCheck {
 public:
  explicit LoaderCheck(detail::Rank& rank) : rank_(rank) {}

  /// Whether the batch is from the loader that the ranks last agreed on.
  [[nodiscard]] bool is_agreed(const detail::BatchInfo& info) const { return info.identity == agreed_; }
  /// Throws on every rank unless all have their own shards of the same data, at the same position. Collective.
  void agree(const detail::BatchInfo& info);
  /// Warns at once of each damaged sample that the loader has newly replaced.
  void warn_of_damage(const detail::BatchInfo& info);

 private:
  detail::Rank& rank_;
  std::uint64_t agreed_ = 0;
  /// A loader, and how many of its damaged samples have been warned of.
  std::pair<std::uint64_t, std::size_t> damage_{};
};

}  // namespace ringside::train
