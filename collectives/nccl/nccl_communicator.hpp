#pragma once

#include <memory>

#include "collectives/collective.hpp"
#include "collectives/connect.hpp"
#include "collectives/nccl/session.hpp"

namespace ringside {

/// Collective. `order` has the ranks by their numbers in the session.
std::unique_ptr<Communicator> make_nccl_communicator(Device& device, Group& group, const RingChoice& choice,
                                                     const std::vector<int>& order,
                                                     std::unique_ptr<NcclSession> session);

}  // namespace ringside
