#include "platform/base/json.hpp"
#include "runtime/session/rank.hpp"
#include "tests/support/all_reduce_check.hpp"
#include "tests/support/thread_ranks.hpp"

namespace ringside::test {
namespace {

TEST(HostRing, SumsForOneToFiveRanksOnOneHost) {
  for (int ranks = 1; ranks <= 5; ++ranks) run_ranks({.ranks = ranks}, check_all_reduce);
}

TEST(HostRing, SumsAcrossHostsInThePlannedOrder) {
  run_ranks({.ranks = 5, .hosts = {"a", "b", "a", "c", "b"}}, [](Context& context) {
    EXPECT_THAT(detail::Rank::of(context).ring.order(), ElementsAre(0, 2, 1, 4, 3));
    EXPECT_EQ(detail::Rank::of(context).ring.connect().transport, "shared memory and MPI");
    check_all_reduce(context);
  });
}

TEST(HostRing, NamesARankThatStaysAway) {
  run_ranks({.ranks = 2, .timeout = base::Seconds(2)}, [](Context& context) {
    if (context.rank() == 1) return;
    std::vector<float> values(10);
    context.communicator().all_reduce(values.data(), values.size(), context.device().compute());
    EXPECT_EQ(error_of([&] { context.device().compute().synchronize(); }),
              "all-reduce: nothing from rank 1 on here for 2 s");
  });
}

TEST(HostRing, KeepsEveryCollectivesContractOnEveryRoute) {
  for (const RingMode rings : {RingMode::kPlanned, RingMode::kExplicit}) {
    run_ranks({.ranks = 3, .rings = rings}, check_collectives);
    run_ranks({.ranks = 5, .hosts = {"a", "b", "a", "c", "b"}, .rings = rings}, check_collectives);
  }
}

TEST(HostRing, NamesRanksThatDisagree) {
  for (const char* second_host : {"a", "b"}) {
    const auto refusal = [&](std::size_t count, DataType type) {
      std::string message;
      run_ranks({.ranks = 2, .hosts = {"a", second_host}, .timeout = base::Seconds(3)}, [&](Context& context) {
        std::vector<float> values(100'000);
        const bool odd = context.rank() == 1;
        context.communicator().all_reduce(values.data(), odd ? count : 10, odd ? type : DataType::kFloat32,
                                          Reduction::kSum, context.device().compute());
        const std::string error = error_of([&] { context.device().compute().synchronize(); });
        detail::Rank::of(context).control.exchange("both have failed", {});
        if (!odd) message = error;
      });
      return message;
    };
    const std::string start =
        std::string("ranks disagree: rank 0 on a called all-reduce of 10 float (sum), but rank 1 on ") + second_host;
    EXPECT_EQ(refusal(100'000, DataType::kFloat32), start + " called all-reduce of 100000 float (sum)");
    EXPECT_EQ(refusal(0, DataType::kFloat32), start + " called all-reduce of 0 float (sum)");
    EXPECT_EQ(refusal(10, DataType::kInt32), start + " called all-reduce of 10 int32 (sum)");
  }
}

TEST(ControlPlane, HandsOneRanksFailureToAll) {
  run_control_planes({.ranks = 3}, [](collectives::ControlPlane& control) {
    EXPECT_EQ(error_of<collectives::SharedFailure>([&] {
                if (control.rank() == 2) control.share_failure("no \xff file", 2, base::Seconds(60));
                control.exchange("anything", 0);
              }),
              "rank 2 on here: no \xff file");
  });
}

TEST(ControlPlane, NoticesRanksInDifferentCalls) {
  run_control_planes({.ranks = 2}, [](collectives::ControlPlane& control) {
    EXPECT_THAT(error_of<collectives::SharedFailure>(
                    [&] { control.exchange(control.rank() == 0 ? "the report" : "the end", 0); }),
                HasSubstr("rank 0 on here has reached 'the report' while rank 1 on here is at 'the end'"));
  });
}

}  // namespace
}  // namespace ringside::test
