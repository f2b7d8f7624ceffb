#include <ringside/context.hpp>
#include <ringside/error.hpp>

#include "platform/base/standard_streams.hpp"
#include "runtime/session/rank.hpp"

namespace ringside {

int run(int /*argc*/, char** /*argv*/, const std::function<void(Context&)>& body, const ContextOptions& options) {
  base::guard_standard_streams();
  try {
    Session session(options);
    Context& context = session.context();
    try {
      body(context);
    } catch (const Interrupted& interruption) {
      if (context.rank() == 0) detail::Rank::of(context).log.info(interruption.what());
    } catch (...) {
      session.fail(std::current_exception());
    }
    session.close();
    return 0;
  } catch (const JobFailed& failure) {
    return failure.status();
  }
}

}  // namespace ringside
