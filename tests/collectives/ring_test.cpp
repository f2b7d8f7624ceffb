
#include <numeric>

#include "collectives/planner/ring_order.hpp"
#include "collectives/ring_schedule.hpp"
#include "tests/support/checks.hpp"

namespace ringside::test {
namespace {

/// Members move in a random order. Each adds its own power of eight, so a lost or doubled term shows.
TEST(RingSchedule, SumsEveryElementOnceUnderAnyInterleaving) {
  Dice dice(6);
  for (int trial = 0; trial < 400; ++trial) {
    const std::size_t size = dice.between(2, 7);
    const std::size_t count = dice.between(0, 40);
    const std::size_t chunk = dice.between(1, 5);
    std::vector<std::vector<long>> values;
    std::vector<std::size_t> sent(size);
    std::vector<std::size_t> received(size);
    long total = 0;
    for (std::size_t member = 0; member < size; ++member)
      total += values.emplace_back(count + 1, 1L << (3 * member))[0];
    std::vector<int> ring(size);
    std::iota(ring.begin(), ring.end(), 0);
    std::shuffle(ring.begin(), ring.end(), dice.engine());
    std::size_t moved = 0;
    for (int turn = 0; turn < 20000; ++turn) {
      const std::size_t member = dice.between(0, static_cast<int>(size) - 1);
      const std::size_t previous = (member + size - 1) % size;
      const collectives::RingSchedule own(ring, ring[member], {.count = count}, chunk);
      if (dice.one_in(2)) {
        if (own.may_send(sent[member], received[member])) ++sent[member];
      } else if (received[member] < sent[previous] &&
                 own.may_receive(received[member], received[(member + 1) % size])) {
        const std::size_t number = received[member]++;
        const auto to = own.received(number);
        const auto from = collectives::RingSchedule(ring, ring[previous], {.count = count}, chunk).sent(number);
        ASSERT_EQ(std::pair(to.first, to.count), std::pair(from.first, from.count));
        for (std::size_t i = to.first; i < to.first + to.count; ++i) {
          values[member][i] = values[previous][i] + (own.reduces(number) ? values[member][i] : 0);
        }
        moved += to.count;
      }
    }
    for (auto& member : values) {
      member.pop_back();
      ASSERT_THAT(member, Each(total)) << trial;
    }
    EXPECT_EQ(moved, 2 * (size - 1) * count);
  }
}

TEST(RingOrder, KeepsHostsNodesAndSwitchesTogether) {
  const auto at = [](const char* host, int node, const char* pcie_switch) {
    return collectives::RankLocation{host, {.numa_node = node, .path = {"root", pcie_switch}}};
  };
  EXPECT_THAT(collectives::ring_order({at("z", 0, "p"), at("a", 1, "r"), at("z", 1, "r"), at("a", 0, "p"),
                                       at("z", 0, "q"), at("z", 0, "p")}),
              ElementsAre(0, 5, 4, 2, 3, 1));
}

}  // namespace
}  // namespace ringside::test
