#include <cstdio>

#include <ringside/context.hpp>

#include "runtime/job.hpp"

namespace ringside {

int Context::rank() const { return job_->group().rank(); }

int Context::world_size() const { return job_->group().size(); }

Device& Context::device() const { return job_->device(); }

Communicator& Context::communicator() const { return job_->communicator(); }

void Context::print(const Report& report) const {
  if (rank() != 0) return;
  std::fputs(to_text(report).c_str(), stdout);  // A stream that has failed must not end the run.
  std::fflush(stdout);
}

}  // namespace ringside
