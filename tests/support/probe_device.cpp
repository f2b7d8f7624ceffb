#include "tests/support/probe_device.hpp"

#include <cstring>
#include <thread>

#include "collectives/collective.hpp"
#include "platform/device/cpu/cpu_device.hpp"
#include "tests/support/forwarding.hpp"

namespace ringside::test {
namespace {

constexpr int kNanByte = 0xff;

struct Probe {
  std::shared_ptr<RaceChecker> checker;
  ProbeOptions options;

  void wait(int waiter, const std::string& awaited, const RaceChecker::Knowledge& knowledge) const {
    if (checker->name_of(waiter) != options.waiter || awaited != options.awaited) checker->learn(waiter, knowledge);
  }
};

struct ProbeEvent final : detail::EventBackend {
  ProbeEvent(Probe owner, Event event, int actor)
      : probe(std::move(owner)),
        inner(std::move(event)),
        stream(probe.checker->name_of(actor)),
        knowledge(probe.checker->knowledge_of(actor)) {}

  /// Teaches the checker nothing, since the answer is a matter of luck.
  bool done() override { return inner.done(); }

  void synchronize() override {
    inner.synchronize();
    probe.wait(probe.checker->this_thread(), stream, knowledge);
  }

  double seconds_since(EventBackend& earlier) override {
    return inner.seconds_since(dynamic_cast<ProbeEvent&>(earlier).inner);
  }

  Probe probe;
  Event inner;
  std::string stream;
  RaceChecker::Knowledge knowledge;
};

class ProbeStream final : public detail::StreamBackend {
 public:
  ProbeStream(Probe probe, const std::string& name, Stream inner)
      : probe_(std::move(probe)),
        actor_(probe_.checker->add_stream(name)),
        slow_(name == probe_.options.slow_stream),
        inner_(std::move(inner)) {}

  void copy(void* to, const void* from, std::size_t bytes) override {
    if (probe_.options.snapshots_aside && probe_.checker->name_of(actor_) == "compute" && bytes > 2 * sizeof(float)) {
      const int aside = probe_.checker->add_stream("snapshot");
      probe_.checker->learn(aside, probe_.checker->knowledge_of(actor_));
      probe_.checker->access(aside, "copy", from, bytes, Use::kRead);
    } else {
      touch("copy", from, bytes, Use::kRead);
    }
    touch("copy", to, bytes, Use::kWrite);
    inner_.copy(to, from, bytes);
  }

  void launch(const device::Kernel& kernel) override {
    device::Kernel described = kernel;
    const char* name = for_each_array(described, [](auto*, std::size_t, Use) {});
    for_each_array(described,
                   [&](auto* array, std::size_t count, Use use) { touch(name, array, count * sizeof *array, use); });
    ringside::device::launch(inner_, kernel);
  }

  void enqueue(const Task& task) override { inner_.enqueue(task); }

  Event record() override {
    follow_caller();
    return detail::Handles::event(std::make_shared<ProbeEvent>(probe_, inner_.record(), actor_));
  }

  void wait(const Event& event) override {
    const auto& probed = dynamic_cast<ProbeEvent&>(*device::backend_of(event));
    probe_.wait(actor_, probed.stream, probed.knowledge);
    inner_.wait(probed.inner);
  }

  [[nodiscard]] void* native_handle() const override { return nullptr; }

  /// Reports an access by the operation that is about to be queued.
  void touch(const char* operation, const void* start, std::size_t bytes, Use use) {
    follow_caller();
    probe_.checker->access(actor_, operation, start, bytes, use);
    if (!slow_) return;
    inner_.enqueue([=] {
      if (use == Use::kWrite && bytes != 0) std::memset(const_cast<void*>(start), kNanByte, bytes);
      std::this_thread::sleep_for(std::chrono::microseconds(use == Use::kRead ? 300 : 1000));
    });
  }

 private:
  /// Queued work comes after whatever the queueing thread knows to be over.
  void follow_caller() { probe_.checker->learn(actor_, probe_.checker->knowledge_of(probe_.checker->this_thread())); }

  Probe probe_;
  int actor_;
  bool slow_;
  Stream inner_;
};

class ProbeDevice final : public detail::DeviceBackend {
 public:
  explicit ProbeDevice(Probe probe) : probe_(std::move(probe)) {}

  [[nodiscard]] bool is_cuda() const override { return false; }
  [[nodiscard]] std::string name() const override { return "probe"; }
  [[nodiscard]] int queue_depth() const override { return probe_.options.queue_depth; }

  Buffer allocate(std::size_t bytes) override {
    if (bytes > probe_.options.max_bytes) throw Error("the probe is out of memory");
    return poisoned(inner_->allocate(bytes));
  }

  void pin(PinnedBuffer& memory) override {
    inner_->pin(memory);
    memory.buffer = watched(std::move(memory.buffer));
  }

  std::unique_ptr<detail::StreamBackend> make_stream(const std::string& name,
                                                     device::StreamPriority priority) override {
    return std::make_unique<ProbeStream>(probe_, name, detail::Handles::stream(inner_->make_stream(name, priority)));
  }

  [[nodiscard]] Buffer poisoned(Buffer buffer) const {
    if (!probe_.options.slow_stream.empty()) std::memset(buffer.data(), kNanByte, buffer.bytes());
    return watched(std::move(buffer));
  }

 private:
  [[nodiscard]] Buffer watched(Buffer buffer) const {
    const auto held = std::make_shared<Buffer>(std::move(buffer));
    const auto release = [held, checker = probe_.checker](void* start) { checker->release(start, held->bytes()); };
    return {std::shared_ptr<void>(held->data(), release), held->bytes()};
  }

  Probe probe_;
  std::shared_ptr<detail::DeviceBackend> inner_ = device::make_cpu_device();
};

class ProbeCommunicator final : public Forwarding {
 public:
  ProbeCommunicator(int ranks, ProbeDevice& device, std::unique_ptr<Communicator> inner)
      : Forwarding(std::move(inner)), ranks_(ranks), device_(device) {}

  Buffer allocate(std::size_t bytes) override { return device_.poisoned(Forwarding::allocate(bytes)); }

  void start(const detail::Collective& collective, Stream& stream) override {
    const collectives::Signature& call = collective.signature;
    dynamic_cast<ProbeStream&>(device::backend_of(stream))
        .touch(call.name(), collective.data, call.elements(ranks_) * size_of(call.type), Use::kUpdate);
    forward(collective, stream);
  }

 private:
  int ranks_;
  ProbeDevice& device_;
};

}  // namespace

Device probe_device(std::shared_ptr<RaceChecker> checker, const ProbeOptions& options) {
  return detail::Handles::device(std::make_shared<ProbeDevice>(Probe{std::move(checker), options}));
}

collectives::Connection connect_probed(Device& device, collectives::ControlPlane& control,
                                       const collectives::RingChoice& ring) {
  collectives::Connection connection = collectives::connect_ring(device, control, ring);
  connection.communicator = std::make_unique<ProbeCommunicator>(
      control.size(), dynamic_cast<ProbeDevice&>(*device::backend_of(device)), std::move(connection.communicator));
  return connection;
}

}  // namespace ringside::test
