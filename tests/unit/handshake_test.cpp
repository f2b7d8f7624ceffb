#include "collectives/handshake.hpp"

#include <nlohmann/json.hpp>

#include "tests/support/checks.hpp"
#include "tests/support/thread_ranks.hpp"

namespace ringside::test {
namespace {

void settle_all(Handshake& handshake) {
  for (const Backoff idle; handshake.advance(0);) idle.pause();
}

TEST(Handshake, ARankRunsAWindowAheadAndNoFurther) {
  run_group({.ranks = 2}, [](Group& group) {
    Handshake handshake(group, 1 - group.rank(), 1 - group.rank());
    for (int round = 0; round < 2; ++round) {
      const bool leads = group.rank() == round;
      if (!leads) group.exchange("the leader is ahead", {});
      for (std::size_t call = 1; call <= Handshake::kWindow; ++call) {
        handshake.announce({.count = call + round});
        const bool waits = handshake.advance(Handshake::kWindow - 1).has_value();
        if (leads) {
          EXPECT_EQ(waits, call == Handshake::kWindow);
        }
      }
      if (leads) group.exchange("the leader is ahead", {});
      settle_all(handshake);
    }
  });
}

TEST(Handshake, FindsADifferenceAmongCallsThatDidNotWait) {
  run_group({.ranks = 2}, [](Group& group) {
    Handshake handshake(group, 1 - group.rank(), 1 - group.rank());
    // The same calls, in another order.
    for (const std::size_t count : {5, 6 + group.rank(), 7 - group.rank()}) handshake.announce({.count = count});
    EXPECT_THAT(error_of([&] { settle_all(handshake); }),
                AllOf(HasSubstr("ranks disagree"), HasSubstr("of 6 float"), HasSubstr("of 7 float")));
    group.exchange("both have seen it", {});
  });
}

}  // namespace
}  // namespace ringside::test
