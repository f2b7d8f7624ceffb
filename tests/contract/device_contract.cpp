#include <cstdint>

#include "platform/device/backend.hpp"
#include "runtime/session/rank.hpp"
#include "tests/contract/contract.hpp"

namespace ringside::test {
namespace {

TEST(DeviceContract, CopiesInEveryDirection) {
  for (const std::size_t count : {1001, 300'001}) {
    const std::vector<float> values = Dice(1).floats(count);
    const OnDevice<> first(device(), values);
    const OnDevice<> second(device(), std::vector<float>(count));
    device().compute().copy(second.data(), first.data(), count * sizeof(float));
    device().compute().copy(nullptr, nullptr, 0);
    EXPECT_EQ(second.read(), values);
  }
}

TEST(DeviceContract, PinnedMemoryIsZeroedAlignedAndAccountedFor) {
  const auto [buffer, status] = device().allocate_pinned(10'000);
  EXPECT_EQ(buffer.bytes(), 10'000);
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(buffer.data()) % 4096, 0);
  EXPECT_EQ(std::count(buffer.data(), buffer.data() + buffer.bytes(), std::byte{0}), 10'000);
  EXPECT_TRUE(status.pinned || (!device().is_cuda() && !status.warnings.empty()));
  EXPECT_EQ(status.local_page_fraction.value_or(1), 1);
}

TEST(DeviceContract, WorkRunsInOrderApartFromTheCaller) {
  Stream stream = device().make_stream("test");
  Gate gate;
  std::vector<int> order;
  stream.enqueue([&gate] { gate.pass(); });
  const Event held = stream.record();
  for (int task = 0; task < 3; ++task) stream.enqueue([&order, task] { order.push_back(task); });
  EXPECT_FALSE(held.done());
  gate.open();
  for (int task = 3; task < 3000; ++task) stream.enqueue([&order, task] { order.push_back(task); });
  stream.synchronize();
  EXPECT_TRUE(held.done());
  EXPECT_TRUE(order.size() == 3000 && std::is_sorted(order.begin(), order.end()));
}

TEST(DeviceContract, StreamsAreOrderedByEventsAndByNothingElse) {
  const OnDevice<> value(device(), {1});
  const OnDevice<> copy(device(), {0});
  const OnDevice<> unrelated(device(), {0});
  Stream producer = device().make_stream("producer");
  Stream consumer = device().make_stream("consumer");
  Gate gate;
  producer.enqueue([&gate] { gate.pass(); });
  device::launch(producer, kernels::Fill{value.data(), 2, 1});

  device::launch(consumer, kernels::Fill{unrelated.data(), 3, 1});
  const Event independent = consumer.record();
  consumer.wait(producer.record());
  consumer.copy(copy.data(), value.data(), sizeof(float));
  const Event dependent = consumer.record();
  EXPECT_TRUE(eventually([&] { return independent.done(); }));
  EXPECT_FALSE(dependent.done());
  gate.open();
  dependent.synchronize();
  EXPECT_THAT(copy.read(), ElementsAre(2));
  EXPECT_GT(dependent.seconds_since(independent), 0);
}

TEST(DeviceContract, AnEventNeverChanges) {
  Stream stream = device().make_stream("test");
  const Event early = stream.record();
  early.synchronize();
  Gate gate;
  stream.enqueue([&gate] { gate.pass(); });
  std::vector<Event> later(300);
  for (Event& event : later) event = stream.record();
  EXPECT_TRUE(early.done());
  EXPECT_TRUE(Event().done());
  EXPECT_TRUE(std::none_of(later.begin(), later.end(), [](const Event& event) { return event.done(); }));
  EXPECT_THAT(error_of([&] { static_cast<void>(later[0].seconds_since(early)); }), HasSubstr("done"));
  gate.open();
  stream.synchronize();
}

TEST(DeviceContract, AnyThreadMayUseIt) {
  const OnDevice<> value(device(), {0});
  std::thread([&] {
    const Buffer own = device().allocate(sizeof(float));
    Stream stream = device().make_stream("thread");
    device::launch(stream, kernels::Fill{own.data<float>(), 5, 1});
    device::launch(stream, kernels::AddBias{value.data(), own.data<float>(), 0.0F, 1, 1});
  }).join();
  EXPECT_THAT(value.read(), ElementsAre(5));
}

TEST(DeviceContract, SurvivesARequestForTooMuchMemory) {
  EXPECT_THAT(error_of([] { static_cast<void>(device().allocate(std::size_t{1} << 60U)); }),
              HasSubstr("1152921504606846976 bytes"));
  EXPECT_THAT(OnDevice<>(device(), {7}).read(), ElementsAre(7));
}

TEST(DeviceContract, AFailureReachesWhoeverWaits) {
  // A second handle on the same hardware, since a failed one is of no further use.

  Device doomed =
      device().is_cuda() ? Device::cuda(detail::Rank::of(context()).site.gpu_address().value()) : Device::cpu();
  Stream failing = doomed.make_stream("failing");
  Gate gate;
  bool ran_on = false;
  failing.enqueue([&gate] {
    gate.pass();
    throw InputError("broken");
  });
  const Event after = failing.record();
  doomed.compute().wait(after);
  doomed.compute().enqueue([&ran_on] { ran_on = true; });
  gate.open();
  EXPECT_EQ(error_of<InputError>([&] { doomed.compute().synchronize(); }), "broken");
  EXPECT_EQ(error_of<InputError>([&] { static_cast<void>(after.done()); }), "broken");
  EXPECT_FALSE(ran_on);
}

}  // namespace
}  // namespace ringside::test
