#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include <ringside/device.hpp>

#include "collectives/control/control_plane.hpp"
#include "collectives/host/shared_buffers.hpp"

namespace ringside::collectives {

/// A rank's view of the memory of its host's other ranks, and its links to those that are its ring neighbours.
/// A message from a buffer that `allocate` made is read where it lies; any other is copied through a mailbox.
class ShmLinks {
 public:
  /// Collective. A host's ranks share memory only if each can reach all the others'.
  ShmLinks(ControlPlane& control, int previous, int next);

  /// The links to both neighbours, through the control plane where one is out of reach. They must not outlive this.
  /// Collective.
  [[nodiscard]] ControlPlane::Links connect();
  /// Whether this rank shares memory with that one.
  [[nodiscard]] bool reaches(int rank) const { return mailboxes_.contains(rank); }
  /// Rung whenever either link has moved.
  [[nodiscard]] Doorbell& doorbell() const { return mailbox(control_.rank()).doorbell; }
  [[nodiscard]] Mailbox& mailbox(int rank) const { return *mailboxes_.at(rank).data<Mailbox>(); }
  [[nodiscard]] SharedBuffers& buffers() const { return *buffers_; }
  [[nodiscard]] bool spans_the_job() const { return std::ssize(mailboxes_) == control_.size(); }
  /// What the links of the whole ring use, as reports name it.
  [[nodiscard]] std::string transport() const;
  [[nodiscard]] const std::vector<std::string>& warnings() const { return warnings_; }

  /// Collective.
  [[nodiscard]] Buffer allocate(std::size_t bytes);

 private:
  /// A new segment of each rank on this host, by rank; or nothing, with a warning. Collective.
  std::map<int, Buffer> share(std::size_t bytes);

  ControlPlane& control_;
  int previous_;
  int next_;
  std::vector<std::string> warnings_;
  std::map<int, Buffer> mailboxes_;
  std::shared_ptr<SharedBuffers> buffers_;
  /// How many links of the whole ring are in shared memory.
  int shared_links_ = 0;
};

}  // namespace ringside::collectives
