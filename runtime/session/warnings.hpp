#pragma once

#include <set>
#include <string>
#include <vector>

#include "collectives/control/control_plane.hpp"
#include "platform/base/log.hpp"

namespace ringside::session {

/// Collects the ranks' warnings, so that each is logged once for the whole job and appears in the report.
class Warnings {
 public:
  /// Both must outlive it.
  Warnings(collectives::ControlPlane& control, const base::Log& log) : control_(control), log_(log) {}

  /// Has rank 0 log those of all ranks' warnings that are new, and keeps them. Collective.
  void share(const std::vector<std::string>& own);
  /// Logs this rank's warning at once, without the other ranks. It reaches the report only through a later `share`.
  void log_now(const std::string& warning);
  /// What has been shared so far, which is the same on every rank.
  [[nodiscard]] const std::vector<std::string>& all() const { return all_; }

 private:
  collectives::ControlPlane& control_;
  const base::Log& log_;
  std::vector<std::string> all_;
  std::set<std::string> logged_;
};

}  // namespace ringside::session
