#pragma once

#include <vector>

#include "collectives/host/shm_links.hpp"

namespace ringside::collectives {

/// Shortcuts for a job whose ranks all share memory. A small all-reduce takes one barrier, after which every rank reads
/// all the others' values. One in shared buffers takes two, between which each rank reduces one slice of everyone's
/// buffer and writes the result back to all.
class Direct {
 public:
  Direct(const ControlPlane& control, const ShmLinks& shared);

  /// Checks that all ranks are making the same call. False, on every rank, if it must then go round the ring.
  bool try_to_perform(const detail::Collective& collective);

 private:
  Mailbox::Notice& notice(int rank) { return mailboxes_[rank]->notices[barriers_ % 2]; }
  void barrier(const Signature& signature);
  void reduce_slice(const detail::Collective& collective);

  const ControlPlane& control_;
  SharedBuffers& buffers_;
  std::vector<Mailbox*> mailboxes_;
  /// This rank's buffer, then each following rank's.
  std::vector<std::uint8_t*> views_;
  std::uint64_t barriers_ = 0;
};

}  // namespace ringside::collectives
