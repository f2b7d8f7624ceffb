#include <numeric>
#include <random>

#include "collectives/permutation.hpp"
#include "collectives/planner/ring_order.hpp"
#include "tests/support/checks.hpp"

namespace ringside::test {
namespace {

TEST(NcclOrder, RenumbersRanksOnlyToChainTheHosts) {
  EXPECT_THAT(collectives::nccl_order({0, 0, 0}), ElementsAre(0, 1, 2));
  EXPECT_THAT(collectives::nccl_order({0, 1, 2, 0, 1, 2}), ElementsAre(0, 1, 2, 3, 4, 5));
  EXPECT_THAT(collectives::nccl_order({0, 0, 2, 2, 1, 1}), ElementsAre(0, 1, 4, 5, 2, 3));
  EXPECT_THAT(collectives::nccl_order({1, 0, 1, 0}), ElementsAre(1, 3, 0, 2));
}

TEST(BlockPermutation, GivesEachBlockItsSourceWhateverTheScratchSize) {
  Device device = Device::cpu();
  std::mt19937 random(5);
  for (int trial = 0; trial < 200; ++trial) {
    // Hosts of equal or unequal size, in any order.
    std::vector<int> places(1 + random() % 6);
    std::iota(places.begin(), places.end(), 0);
    std::shuffle(places.begin(), places.end(), random);
    std::vector<int> hosts;
    for (const int place : places) hosts.insert(hosts.end(), (1 + trial % 3) * (1 + random() % 2), place);
    const std::vector<int> sources = collectives::nccl_order(hosts);

    const std::size_t block_bytes = 1 + random() % 7;
    std::vector<std::uint8_t> data(sources.size() * block_bytes);
    std::iota(data.begin(), data.end(), 0);
    std::vector<std::uint8_t> expected;
    for (const int source : sources) {
      for (std::size_t byte = 0; byte < block_bytes; ++byte) expected.push_back(data[source * block_bytes + byte]);
    }
    const Buffer scratch = device.allocate(1 + random() % 20);
    const collectives::BlockPermutation permutation(sources);
    permutation.apply(data.data(), block_bytes, scratch, device.compute());
    device.compute().synchronize();
    ASSERT_EQ(data, expected) << trial;
    ASSERT_EQ(permutation.is_identity(), std::is_sorted(sources.begin(), sources.end())) << trial;
  }
}

}  // namespace
}  // namespace ringside::test
