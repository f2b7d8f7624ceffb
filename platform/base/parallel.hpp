#pragma once

#include <algorithm>
#include <atomic>
#include <exception>
#include <thread>
#include <vector>

namespace ringside::base {

/// Calls `work` with each number below `count`, on up to `threads` threads. If calls throw, it throws what the earliest
/// of them did, so that the error does not depend on timing.
template <class Work>
void in_parallel(std::size_t count, std::size_t threads, Work work) {
  std::vector<std::exception_ptr> errors(count);
  std::atomic<std::size_t> next = 0;
  const auto take_turns = [&] {
    for (std::size_t number = 0; (number = next++) < count;) {
      try {
        work(number);
      } catch (...) {
        errors[number] = std::current_exception();
        next = count;
      }
    }
  };
  {
    std::vector<std::jthread> helpers;
    while (helpers.size() + 1 < std::min(count, threads)) helpers.emplace_back(take_turns);
    take_turns();
  }
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

}  // namespace ringside::base
