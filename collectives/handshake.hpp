#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "collectives/collective.hpp"

namespace ringside::collectives {

/// Compares each of this rank's calls with the previous rank's, in order, without having to wait for it. If any two
/// ranks of a ring differ, some neighbours do. One thread at a time may use it.
class Handshake {
 public:
  /// How many calls may be unsettled.
  static constexpr std::size_t kWindow = 1024;

  /// `links` are from `previous` and to `next`.
  Handshake(const ControlPlane& control, int previous, int next, ControlPlane::Links links);

  /// While no call is unsettled, the links may carry other messages, if the neighbours do the same.
  [[nodiscard]] const ControlPlane::Links& links() const { return links_; }

  /// Adds a call. Fewer than `kWindow` must be unsettled.
  void announce(const Signature& call);
  /// Sends and compares what it can, and never blocks. Returns the rank that it must hear from before no more than
  /// `allowed` calls are unsettled, if there is one. Throws if the previous rank has made a different call.
  std::optional<int> advance(std::size_t allowed);
  /// The earliest call that is unsettled.
  [[nodiscard]] const Signature& oldest() const;

 private:
  const ControlPlane& control_;
  int previous_;
  int next_;
  /// Messages are sent from here, so it must outlive the links.
  std::array<Signature, kWindow> calls_;
  ControlPlane::Links links_;
  std::uint64_t announced_ = 0;
  std::uint64_t sent_ = 0;
  std::uint64_t delivered_ = 0;
  std::uint64_t compared_ = 0;
};

}  // namespace ringside::collectives
