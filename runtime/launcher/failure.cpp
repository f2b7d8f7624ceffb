#include "runtime/launcher/failure.hpp"

#include <chrono>
#include <cstdio>
#include <system_error>
#include <thread>

#include "platform/topology/processes.hpp"
#include "runtime/launcher/process.hpp"

namespace ringside {

Failure failure_of(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const InputError& input) {
    return {input.what(), 2};
  } catch (const CannotRun& command) {
    return {command.what(), command.status()};
  } catch (const std::bad_alloc&) {
    return {"out of memory" + describe_memory_limits(), 1};
  } catch (const std::system_error& system) {
    // This is how std::thread fails, with no word of what it was doing.
    if (system.code() != std::errc::resource_unavailable_try_again) return {system.what(), 1};
    return {"cannot start a thread: out of memory" + describe_memory_limits() +
                ", or over 'ulimit -u' or a container's limit on processes",
            1};
  } catch (const std::exception& other) {
    return {other.what(), 1};
  } catch (...) {
    return {"an exception of unknown type", 1};
  }
}

void print_failure(const Failure& failure) { std::fprintf(stderr, "ringside: error: %s\n", failure.message.c_str()); }

int report_before_mpi(const Failure& failure, int rank) {
  if (rank != 0) std::this_thread::sleep_for(std::chrono::seconds(4));
  print_failure(failure);
  return failure.status;
}

}  // namespace ringside
