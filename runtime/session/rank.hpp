#pragma once

#include <memory>
#include <optional>
#include <string>

#include <ringside/context.hpp>

#include "platform/base/overrides.hpp"
#include "runtime/session/ring.hpp"
#include "runtime/session/warnings.hpp"
#include "runtime/session/watchdog/activity.hpp"

namespace ringside::detail {

/// The parts of one rank that a `Context` stands for. Code inside the runtime takes from here the parts that it needs.
struct Rank {
  /// Where a rank runs.
  struct Site {
    topology::Machine machine{};
    topology::Placement placement{};

    /// The PCI address of the GPU that the rank was placed beside.
    [[nodiscard]] std::optional<std::string> gpu_address() const;
    [[nodiscard]] int cores() const { return machine.count_cores(placement.cpus); }
  };

  /// All the references must outlive it.
  Rank(collectives::ControlPlane& control_plane, const base::Log& own_log, session::Warnings& job_warnings,
       std::shared_ptr<session::Activity> watched, Site own_site, Device opened, session::RingOptions ring_options);

  static Rank& of(const Context& context) { return *context.rank_; }

  collectives::ControlPlane& control;
  const base::Log& log;
  session::Warnings& warnings;
  session::Activity& activity;
  const base::Overrides overrides = base::Overrides::current();
  const Site site;
  Device device;
  session::Ring ring;
  /// Unless it is empty, the job fails with this cause when its session closes, so the program can first show what it
  /// has. All ranks must set the same.
  std::string failure_at_close;
  /// Whether the program is `ringside train`, whose flags advice may then name.
  bool is_command = false;
  Context context{*this};
};

}  // namespace ringside::detail
