#include <numeric>
#include <random>
#include <set>

#include "pipeline/loader/sampler.hpp"
#include "tests/support/checks.hpp"

namespace ringside::test {
namespace {

struct MadeUpBlocks final : pipeline::Blocks {
  using Blocks::Blocks;
  void fetch(std::size_t /*block*/, bool /*follows*/) const override {}
  [[nodiscard]] LabelSample some_labels() const override { return {}; }
  [[nodiscard]] std::size_t samples() const { return first_sample(count()); }
};

std::vector<std::uint64_t> share_of(const pipeline::Sampler& sampler, std::uint64_t batch) {
  const pipeline::BatchSpan span = sampler.batch(batch);
  std::vector<std::uint64_t> samples;
  for (std::size_t at = 0; at < span.size; ++at) samples.push_back(sampler.sample(span.epoch, span.first + at));
  return samples;
}

TEST(Lanes, GiveEachSampleOnceFromBlocksThatWereAnnounced) {
  std::mt19937 random(0);
  int in_lanes = 0;
  for (int trial = 0; trial < 200; ++trial) {
    std::vector<std::size_t> groups(1 + random() % 60);
    for (std::size_t& rows : groups) rows = 1 + random() % (trial % 2 == 0 ? 10 : 90);
    const MadeUpBlocks blocks(groups, 1U << (14 + random() % 9), 1U << (random() % 27));
    const LoaderOptions options{
        .global_batch = 1 + random() % 70, .seed = random(), .shuffle_window = 1 + random() % 8};
    const pipeline::Sampler sampler(blocks.samples(), options, &blocks);
    in_lanes += sampler.lanes() != 0 ? 1 : 0;
    std::vector<std::uint64_t> all;
    const std::uint64_t batches = sampler.batches_per_epoch();
    for (std::uint64_t batch = batches; batch < 2 * batches; ++batch) {
      const std::vector<std::size_t> announced = sampler.blocks_in(batch, batch + 1);
      for (const std::uint64_t sample : share_of(sampler, batch)) {
        all.push_back(sample);
        const bool is_short = batch + 1 == 2 * batches;
        ASSERT_TRUE(is_short || std::ranges::count(announced, blocks.block_of(sample)) != 0) << "trial " << trial;
      }
    }
    std::vector<std::uint64_t> expected(blocks.samples());
    std::iota(expected.begin(), expected.end(), 0);
    std::ranges::sort(all);
    ASSERT_EQ(all, expected) << "trial " << trial;
  }
  EXPECT_GT(in_lanes, 100);
}

TEST(Lanes, GiveEachRankGroupsOfItsOwnAndMixAsManyAsTheWindow) {
  const MadeUpBlocks blocks(std::vector<std::size_t>(1000, 100), 110e3, 1e6);  // As ImageNet is on the hub.
  for (const std::size_t global_batch : {16, 250, 256}) {
    std::size_t read = 0;
    for (int rank = 0; rank < 8; ++rank) {
      const pipeline::Sampler sampler(blocks.samples(), {.shard = {rank, 8}, .global_batch = global_batch}, &blocks);
      std::set<std::size_t> groups;
      for (std::uint64_t batch = 0; batch < sampler.batches_per_epoch(); ++batch) {
        for (const std::uint64_t sample : share_of(sampler, batch)) groups.insert(sample / 100);
      }
      read += groups.size();
    }
    EXPECT_LT(read, global_batch == 250 ? 1250 : 1040) << global_batch;  // A rank's share may end inside a lane.
  }
  std::set<std::size_t> groups;
  for (const std::uint64_t sample : share_of({blocks.samples(), {}, &blocks}, 7)) groups.insert(sample / 100);
  EXPECT_GE(groups.size(), 32);
}

TEST(Lanes, HoldAboutTheSameMemoryWhateverTheGroupsAre) {
  for (const std::size_t rows : {10, 100, 1000, 100'000}) {
    for (const std::size_t samples : {100'000, 10'000'000}) {
      const MadeUpBlocks blocks(std::vector(samples / rows, rows), 50e3, 1e6);
      const double megabytes = static_cast<double>(blocks.lanes(32)) * blocks.block_samples() * 50e3 / 1e6;
      EXPECT_THAT(megabytes, testing::AllOf(testing::Gt(64), testing::Lt(200))) << rows << " of " << samples;
    }
  }
}

/// A checkpoint holds only a position, so the order must stay as it is.
TEST(Lanes, KeepTheOrderThatCheckpointsRelyOn) {
  const MadeUpBlocks blocks(std::vector<std::size_t>(200, 300), 100e3, 1e6);
  EXPECT_THAT(share_of({blocks.samples(), {.global_batch = 6, .seed = 1}, &blocks}, 12'345),
              testing::ElementsAre(55369, 4464, 53480, 50559, 28473, 9661));
}

}  // namespace
}  // namespace ringside::test
