#include "tests/support/made_up_time.hpp"

#include "platform/device/backend.hpp"
#include "platform/device/cpu/cpu_device.hpp"

namespace ringside::test {
namespace {

struct TimedEvent final : detail::EventBackend {
  TimedEvent(double time, Event event) : seconds(time), inner(std::move(event)) {}

  bool done() override { return inner.done(); }
  void synchronize() override { inner.synchronize(); }
  double seconds_since(EventBackend& earlier) override { return seconds - dynamic_cast<TimedEvent&>(earlier).seconds; }

  double seconds;
  Event inner;
};

class TimedStream final : public detail::StreamBackend {
 public:
  TimedStream(const MadeUpClock& clock, std::unique_ptr<StreamBackend> inner)
      : clock_(clock), inner_(std::move(inner)) {}

  void copy(void* to, const void* from, std::size_t bytes) override { inner_->copy(to, from, bytes); }
  void launch(const device::Kernel& kernel) override { inner_->launch(kernel); }
  void enqueue(const Task& task) override { inner_->enqueue(task); }
  Event record() override { return detail::Handles::event(std::make_shared<TimedEvent>(clock_, inner_->record())); }
  void wait(const Event& event) override { inner_->wait(dynamic_cast<TimedEvent&>(*device::backend_of(event)).inner); }
  [[nodiscard]] void* native_handle() const override { return nullptr; }

 private:
  const MadeUpClock& clock_;
  std::unique_ptr<StreamBackend> inner_;
};

class TimedDevice final : public detail::DeviceBackend {
 public:
  explicit TimedDevice(const MadeUpClock& clock) : clock_(clock) {}

  [[nodiscard]] bool is_cuda() const override { return false; }
  [[nodiscard]] std::string name() const override { return "made-up time"; }
  Buffer allocate(std::size_t bytes) override { return inner_->allocate(bytes); }
  void pin(PinnedBuffer& memory) override { inner_->pin(memory); }
  std::unique_ptr<detail::StreamBackend> make_stream(const std::string& name,
                                                     device::StreamPriority priority) override {
    return std::make_unique<TimedStream>(clock_, inner_->make_stream(name, priority));
  }

 private:
  const MadeUpClock& clock_;
  std::shared_ptr<detail::DeviceBackend> inner_ = device::make_cpu_device();
};

}  // namespace

Event event_at(double seconds) { return detail::Handles::event(std::make_shared<TimedEvent>(seconds, Event())); }

Device device_timed_by(const MadeUpClock& clock) {
  return detail::Handles::device(std::make_shared<TimedDevice>(clock));
}

}  // namespace ringside::test
