#include "runtime/launcher/failure.hpp"

#include <chrono>
#include <system_error>
#include <thread>

#include "platform/base/processes.hpp"
#include "runtime/launcher/process.hpp"

namespace ringside::launcher {

Failure failure_of(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const InputError& input) {
    return {input.what(), 2};
  } catch (const CannotRun& command) {
    return {command.what(), command.status()};
  } catch (const std::bad_alloc&) {
    return {"out of memory" + base::describe_memory_limits(), 1};
  } catch (const std::system_error& system) {
    // This is how std::thread fails, with no word of what it was doing.
    if (system.code() != std::errc::resource_unavailable_try_again) return {system.what(), 1};
    return {"cannot start a thread: out of memory" + base::describe_memory_limits() +
                ", or over 'ulimit -u' or a container's limit on processes",
            1};
  } catch (const std::exception& other) {
    return {other.what(), 1};
  } catch (...) {
    return {"an exception of unknown type", 1};
  }
}

int report_before_mpi(const Failure& failure, int rank, const base::Log& log) {
  if (rank != 0) std::this_thread::sleep_for(std::chrono::seconds(4));
  log.error(failure.message);
  return failure.status;
}

}  // namespace ringside::launcher
