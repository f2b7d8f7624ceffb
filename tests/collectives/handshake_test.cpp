#include "collectives/handshake.hpp"

#include "platform/base/json.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/thread_ranks.hpp"

namespace ringside::test {
namespace {

void settle_all(collectives::Handshake& handshake) {
  for (const base::Backoff idle; handshake.advance(0);) idle.pause();
}

TEST(Handshake, ARankRunsAWindowAheadAndNoFurther) {
  run_control_planes({.ranks = 2}, [](collectives::ControlPlane& control) {
    const int other = 1 - control.rank();
    collectives::Handshake handshake(control, other, other, control.connect(other, other));
    for (int round = 0; round < 2; ++round) {
      const bool leads = control.rank() == round;
      if (!leads) control.exchange("the leader is ahead", {});
      for (std::size_t call = 1; call <= collectives::Handshake::kWindow; ++call) {
        handshake.announce({.count = call + round});
        const bool waits = handshake.advance(collectives::Handshake::kWindow - 1).has_value();
        if (leads) {
          EXPECT_EQ(waits, call == collectives::Handshake::kWindow);
        }
      }
      if (leads) control.exchange("the leader is ahead", {});
      settle_all(handshake);
    }
  });
}

TEST(Handshake, FindsADifferenceAmongCallsThatDidNotWait) {
  run_control_planes({.ranks = 2}, [](collectives::ControlPlane& control) {
    const int other = 1 - control.rank();
    collectives::Handshake handshake(control, other, other, control.connect(other, other));
    // The same calls, in another order.
    for (const std::size_t count : {5, 6 + control.rank(), 7 - control.rank()}) handshake.announce({.count = count});
    EXPECT_THAT(error_of([&] { settle_all(handshake); }),
                AllOf(HasSubstr("ranks disagree"), HasSubstr("of 6 float"), HasSubstr("of 7 float")));
    control.exchange("both have seen it", {});
  });
}

}  // namespace
}  // namespace ringside::test
