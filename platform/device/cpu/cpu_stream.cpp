#include "platform/device/cpu/cpu_stream.hpp"

#include <pthread.h>

#include <cfenv>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include <ringside/error.hpp>

#include "platform/base/clock.hpp"
#include "platform/device/cpu/cpu_kernels.hpp"
#include "platform/device/event_pool.hpp"

namespace ringside::device {
namespace {

// Threads of one rank often share one core, where a spinning thread only delays the one that it waits for.
// So every wait in this file sleeps at once.

class CpuEvent final : public detail::EventBackend {
 public:
  static CpuEvent& from(detail::EventBackend& event) {
    auto* own = dynamic_cast<CpuEvent*>(&event);
    if (own == nullptr) throw Error("an event from a GPU cannot be used on the CPU device");
    return *own;
  }

  bool done() override {
    const std::lock_guard lock(mutex_);
    if (error_) std::rethrow_exception(error_);
    return done_;
  }

  void synchronize() override {
    std::unique_lock lock(mutex_);
    completed_.wait(lock, [this] { return done_; });
    if (error_) std::rethrow_exception(error_);
  }

  double seconds_since(EventBackend& earlier) override { return base::Seconds(time() - from(earlier).time()).count(); }

  void reset() {
    const std::lock_guard lock(mutex_);
    done_ = false;
    error_ = nullptr;
  }

  void complete(const std::exception_ptr& error) {
    {
      const std::lock_guard lock(mutex_);
      done_ = true;
      error_ = error;
      time_ = base::Clock::now();
    }
    completed_.notify_all();
  }

 private:
  base::Clock::time_point time() {
    const std::lock_guard lock(mutex_);
    return time_;
  }

  std::mutex mutex_;
  std::condition_variable completed_;
  bool done_ = false;
  std::exception_ptr error_;
  base::Clock::time_point time_;
};

/// Makes the calling thread treat denormal numbers as zero. Decaying optimizer state is full of them, and each costs as
/// much as a hundred ordinary operations. Neither C++ nor Highway has a name for this mode.
void flush_denormals() {
  std::fenv_t environment{};
  std::fegetenv(&environment);
#if defined(__x86_64__)
  constexpr unsigned kFlushToZero = 1U << 15U;
  constexpr unsigned kDenormalsAreZero = 1U << 6U;
  environment.__mxcsr |= kFlushToZero | kDenormalsAreZero;
#elif defined(__aarch64__)
  constexpr unsigned kFlushToZero = 1U << 24U;
  environment.__fpcr |= kFlushToZero;
#endif
  std::fesetenv(&environment);
}

class CpuStream final : public detail::StreamBackend {
 public:
  explicit CpuStream(const std::string& name) : thread_([this] { work(); }) {
    pthread_setname_np(thread_.native_handle(), name.substr(0, 15).c_str());
    // On a shared core, the caller then queues all that it has before the work starts. Other streams are urgent.
    const sched_param none{};
    if (name == "compute") pthread_setschedparam(thread_.native_handle(), SCHED_BATCH, &none);
  }

  ~CpuStream() override {
    push(Stop{});
    thread_.join();
  }

  void copy(void* to, const void* from, std::size_t bytes) override {
    push(Task([=] { copy_bytes(to, from, bytes); }));
  }

  void launch(const Kernel& kernel) override { push(kernel); }
  void enqueue(const Task& task) override { push(task); }

  Event record() override {
    std::shared_ptr<CpuEvent> event = events_.take();
    event->reset();
    push(Signal{event});
    return detail::Handles::event(std::move(event));
  }

  void wait(const Event& event) override {
    CpuEvent::from(*backend_of(event));
    push(event);
  }

  [[nodiscard]] void* native_handle() const override { return nullptr; }

 private:
  struct Stop {};
  struct Signal {
    std::shared_ptr<CpuEvent> event;
  };
  using Operation = std::variant<Stop, Task, Kernel, Signal, Event>;

  static constexpr std::size_t kQueueLength = 1024;

  void push(Operation operation) {
    {
      std::unique_lock lock(mutex_);
      has_room_.wait(lock, [this] { return pushed_ - popped_ < kQueueLength; });
      queue_[pushed_++ % kQueueLength] = std::move(operation);
    }
    has_work_.notify_one();
  }

  Operation pop() {
    std::unique_lock lock(mutex_);
    has_work_.wait(lock, [this] { return popped_ < pushed_; });
    // Waking the caller for each free place would cost two thread switches for each operation.
    if (pushed_ - popped_ == kQueueLength / 2) has_room_.notify_one();
    return std::move(queue_[popped_++ % kQueueLength]);
  }

  void work() {
    flush_denormals();
    for (;;) {
      const Operation operation = pop();
      if (std::holds_alternative<Stop>(operation)) return;
      if (const auto* signal = std::get_if<Signal>(&operation)) {
        signal->event->complete(error_);
      } else if (!error_) {
        try {
          perform(operation);
        } catch (...) {
          error_ = std::current_exception();
        }
      }
    }
  }

  void perform(const Operation& operation) {
    if (const auto* task = std::get_if<Task>(&operation)) (*task)();
    if (const auto* event = std::get_if<Event>(&operation)) event->synchronize();
    if (const auto* kernel = std::get_if<Kernel>(&operation)) run_on_cpu(*kernel);
  }

  EventPool<CpuEvent> events_{[] { return std::make_shared<CpuEvent>(); }};
  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable has_room_;
  std::vector<Operation> queue_{kQueueLength};
  std::size_t pushed_ = 0;
  std::size_t popped_ = 0;
  std::exception_ptr error_;  // Only the stream's thread touches it.
  std::thread thread_;
};

}  // namespace

std::unique_ptr<detail::StreamBackend> make_cpu_stream(const std::string& name) {
  return std::make_unique<CpuStream>(name);
}

}  // namespace ringside::device
