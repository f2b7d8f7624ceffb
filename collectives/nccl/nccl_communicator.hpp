#pragma once

#include <memory>

#include "collectives/collective.hpp"
#include "collectives/connect.hpp"
#include "collectives/nccl/nccl_session.hpp"

namespace ringside::collectives {

/// Collective. `order` has the ranks by their numbers in the session.
std::unique_ptr<Communicator> make_nccl_communicator(Device& device, ControlPlane& control, const RingChoice& choice,
                                                     const std::vector<int>& order,
                                                     std::unique_ptr<NcclSession> session);

}  // namespace ringside::collectives
