#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <new>
#include <type_traits>

namespace ringside {

/// A small callable stored in place, so that queueing it never allocates.
/// It may capture references, pointers and numbers.
class Task {
 public:
  Task() = default;

  template <std::invocable Function>
  Task(Function function)  // NOLINT(google-explicit-constructor): lambdas convert, as they do to std::function
      : call_([](const std::byte* bytes) { (*std::launder(reinterpret_cast<const Function*>(bytes)))(); }) {
    static_assert(
        std::is_trivially_copyable_v<Function> && sizeof(Function) <= kCapacity && alignof(Function) <= alignof(void*),
        "a Task holds a few plain values: capture anything larger by reference");
    new (storage_.data()) Function(function);
  }

  void operator()() const { call_(storage_.data()); }

 private:
  static constexpr std::size_t kCapacity = 152;

  void (*call_)(const std::byte*) = [](const std::byte*) {};
  alignas(void*) std::array<std::byte, kCapacity> storage_{};
};

}  // namespace ringside
