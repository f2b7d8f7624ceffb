#include "platform/base/json.hpp"
#include "platform/base/plugin.hpp"
#include "runtime/session/rank.hpp"
#include "tests/contract/contract.hpp"
#include "tests/support/all_reduce_check.hpp"

namespace ringside::test {
namespace {

TEST(CommunicatorContract, SumsAwkwardCounts) { check_all_reduce(context()); }

TEST(CommunicatorContract, RunsEveryCollectiveOnEveryType) { check_collectives(context()); }

TEST(CommunicatorContract, ABarrierHoldsEveryRankUntilTheLastArrives) {
  context().communicator().barrier(device().compute());
  device().compute().synchronize();
  Gate gate;
  if (context().rank() == 0) device().compute().enqueue([&gate] { gate.pass(); });
  context().communicator().barrier(device().compute());
  const Event passed = device().compute().record();
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  EXPECT_FALSE(passed.done());
  detail::Rank::of(context()).control.exchange("everyone has looked", {});
  gate.open();
  passed.synchronize();
}

TEST(CommunicatorContract, GivesEveryRankTheSameBits) {
  const OnDevice<> values(device(), Dice(context().rank()).floats(999));
  context().communicator().all_reduce(values.data(), 999, device().compute());
  const auto all = detail::Rank::of(context()).control.exchange("comparing", values.read());
  EXPECT_EQ(std::count(all.begin(), all.end(), all.front()), context().world_size());
}

TEST(CommunicatorContract, RunsInStreamOrderWithoutBlockingTheCaller) {
  const OnDevice<> value(device(), {0});
  const OnDevice<> one(device(), {1});
  Stream stream = device().make_stream("test");
  // NCCL connects at the first use of a size, and may then wait for the whole device.
  context().communicator().all_reduce(value.data(), 1, stream);
  stream.synchronize();
  Gate gate;
  stream.enqueue([&gate] { gate.pass(); });
  stream.copy(value.data(), one.data(), sizeof(float));
  for (int again = 0; again < 3; ++again) context().communicator().all_reduce(value.data(), 1, stream);
  const Event reduced = stream.record();
  EXPECT_FALSE(reduced.done());
  gate.open();
  reduced.synchronize();
  const int ranks = context().world_size();
  EXPECT_THAT(value.read(), ElementsAre(ranks * ranks * ranks));
}

TEST(CommunicatorContract, RefusesAStreamThatIsBeingCapturedAndWorksAfterwards) {
  if (!device().is_cuda() || context().world_size() == 1) GTEST_SKIP() << "only NCCL's collectives could be captured";
  const base::SharedLibrary cuda(base::plugin_file("cuda"));
  const OnDevice<> value(device(), {1});
  Stream stream = device().make_stream("test");
  constexpr int kThreadLocalMode = 1;
  ASSERT_EQ(cuda.get<int(void*, int)>("cudaStreamBeginCapture")(stream.native_handle(), kThreadLocalMode), 0);
  EXPECT_THAT(error_of<InputError>([&] { context().communicator().all_reduce(value.data(), 1, stream); }),
              HasSubstr("all-reduce: the stream is being captured into a CUDA graph"));
  void* empty_graph = nullptr;
  ASSERT_EQ(cuda.get<int(void*, void**)>("cudaStreamEndCapture")(stream.native_handle(), &empty_graph), 0);
  context().communicator().all_reduce(value.data(), 1, stream);
  stream.synchronize();
  EXPECT_THAT(value.read(), ElementsAre(context().world_size()));
}

}  // namespace
}  // namespace ringside::test
