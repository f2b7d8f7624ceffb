#include "runtime/session/watchdog/activity.hpp"

#include <exception>
#include <string>
#include <typeinfo>

#include <ringside/error.hpp>

namespace ringside::session {

const device::Phase& Activity::enter(const device::Phase& next) {
  if (std::uncaught_exceptions() == 0) failed_in_ = &kProgram;
  since_ = base::Clock::now();
  return *phase_.exchange(&next);
}

void Activity::leave(const device::Phase& outer, bool by_exception) {
  if (by_exception && failed_in_ == &kProgram) failed_in_ = phase_.load();
  since_ = base::Clock::now();
  phase_ = &outer;
}

void Activity::rethrow_with_step() const {
  try {
    throw;
  } catch (const Error& error) {
    // The types below `Error` say more than where, and callers tell them apart.
    if (typeid(error) != typeid(Error) || !lacks_step(error.what())) throw;
    throw Error("step " + std::to_string(step) + ": " + error.what());
  }
}

}  // namespace ringside::session
