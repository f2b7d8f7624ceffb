#include "platform/topology/placement/visible_gpus.hpp"

#include "tests/support/checks.hpp"
#include "tests/support/machines.hpp"

namespace ringside::test {
namespace {

topology::Machine four_gpus() {
  topology::Machine machine = make_machine(2, 2, 1, {0, 0, 1, 1});
  for (std::size_t i = 0; i < 4; ++i) machine.gpus[i].uuid = "GPU-aa" + std::to_string(i) + "f-0000";
  return machine;
}

std::vector<int> seen(const std::optional<std::string>& list) {
  return topology::visible_gpus(four_gpus(), list, false).gpus;
}

TEST(VisibleGpus, FollowsCudasRules) {
  EXPECT_THAT(seen(std::nullopt), ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(seen(""), IsEmpty());
  EXPECT_THAT(seen("-1"), IsEmpty());
  EXPECT_THAT(seen("3, 1"), ElementsAre(3, 1));
  EXPECT_THAT(seen("0,2,-1,1"), ElementsAre(0, 2));
  EXPECT_THAT(seen("0,7,1"), ElementsAre(0));
  EXPECT_THAT(seen("1gpu2,2"), ElementsAre(1, 2));
  EXPECT_THAT(seen("1,1"), IsEmpty());
  EXPECT_THAT(seen("GPU-aa2,GPU-aa0f-0000"), ElementsAre(2, 0));
  EXPECT_THAT(seen("MIG-GPU-aa1f-0000/1/0"), ElementsAre(1));
}

TEST(VisibleGpus, SaysWhenAnEntryCannotBeResolved) {
  for (const char* list : {"MIG-1234", "GPU-aa", "GPU-bb"}) {
    const topology::VisibleGpus visible = topology::visible_gpus(four_gpus(), list, false);
    EXPECT_TRUE(visible.unresolved);
    EXPECT_THAT(visible.warnings, ElementsAre(HasSubstr(list)));
  }
}

TEST(VisibleGpus, WarnsOfARange) {
  EXPECT_THAT(topology::visible_gpus(four_gpus(), "1-3", true).warnings,
              ElementsAre(HasSubstr("'1-3', of which CUDA reads only")));
}

TEST(VisibleGpus, CountsOnlyThoseThatTheDriverOffers) {
  topology::Machine machine = four_gpus();
  machine.gpus[0].accessible = machine.gpus[1].accessible = false;
  EXPECT_THAT(topology::visible_gpus(machine, "0", false).gpus, ElementsAre(2));
}

TEST(VisibleGpus, ALostOneEndsTheListAndRenumbersNoOther) {
  Dice dice(1);
  for (int trial = 0; trial < 100; ++trial) {
    std::vector<int> order{0, 1, 2, 3};
    std::shuffle(order.begin(), order.end(), dice.engine());
    order.resize(dice.between(1, 4));
    std::string list;
    for (const int gpu : order) list += std::to_string(gpu) + ',';
    const int lost = dice.between(0, 3);
    topology::Machine machine = four_gpus();
    machine.gpus[lost].accessible = false;
    const topology::VisibleGpus visible = topology::visible_gpus(machine, list, true, {lost});
    const auto end = std::find(order.begin(), order.end(), lost);
    EXPECT_EQ(visible.gpus, std::vector(order.begin(), end)) << list << lost;
    EXPECT_EQ(visible.cut_short, end != order.end()) << list << lost;
    EXPECT_EQ(seen(visible.by_uuid), visible.gpus) << list << lost;
  }
}

TEST(VisibleGpus, WarnsOfOrdinalsAmongMixedModels) {
  topology::Machine machine = four_gpus();
  machine.gpus[3].name = "T4";
  EXPECT_THAT(topology::visible_gpus(machine, "0", false).warnings, ElementsAre(HasSubstr("CUDA_DEVICE_ORDER")));
  EXPECT_THAT(topology::visible_gpus(machine, "0", true).warnings, IsEmpty());
  EXPECT_THAT(topology::visible_gpus(machine, "GPU-aa0", false).warnings, IsEmpty());
}

}  // namespace
}  // namespace ringside::test
