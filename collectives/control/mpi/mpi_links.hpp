#pragma once

#include <memory>

#include "collectives/control/link.hpp"
#include "collectives/control/mpi/mpi_session.hpp"

namespace ringside::collectives {

// The session must outlive its links.

std::unique_ptr<Sender> make_mpi_sender(MpiSession& session, int to, int tag);
std::unique_ptr<Receiver> make_mpi_receiver(MpiSession& session, int from, int tag);

}  // namespace ringside::collectives
