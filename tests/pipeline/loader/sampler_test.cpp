#include "pipeline/loader/sampler.hpp"

#include <map>
#include <numeric>

#include "tests/support/checks.hpp"

namespace ringside::test {
namespace {

/// An epoch's samples, batch by batch and rank by rank.
std::vector<std::uint64_t> epoch_order(std::uint64_t samples, LoaderOptions options, std::uint64_t epoch) {
  std::vector<std::uint64_t> order;
  const std::uint64_t batches = pipeline::Sampler(samples, options).batches_per_epoch();
  for (std::uint64_t batch = epoch * batches; batch < (epoch + 1) * batches; ++batch) {
    const std::size_t before = order.size();
    pipeline::BatchSpan span;
    for (options.shard.rank = 0; options.shard.rank < options.shard.world_size; ++options.shard.rank) {
      const pipeline::Sampler sampler(samples, options);
      span = sampler.batch(batch);
      EXPECT_LE(span.size, sampler.largest_batch());
      for (std::size_t i = 0; i < span.size; ++i) order.push_back(sampler.sample(span.epoch, span.first + i));
    }
    EXPECT_EQ(order.size() - before, span.global_size);
  }
  return order;
}

TEST(Sampler, DropsOnlyAShortLastBatch) {
  for (const std::uint64_t samples : {8, 16, 23}) {
    auto all = epoch_order(samples, {.shard = {0, 3}, .global_batch = 8}, 1);
    all.resize(samples / 8 * 8);
    EXPECT_EQ(epoch_order(samples, {.shard = {0, 3}, .global_batch = 8, .drop_last = true}, 1), all);
  }
  EXPECT_THAT(error_of([] { pipeline::Sampler(7, {.global_batch = 8, .drop_last = true}); }), HasSubstr("do not fill"));
}

TEST(Sampler, ABlockShuffleGivesEachSampleOnceFromAFewBlocksAtATime) {
  Dice dice(4);
  for (int trial = 0; trial < 100; ++trial) {
    const std::uint64_t samples = dice.between(1, 900);
    const std::size_t block = dice.between(1, 60);
    const std::size_t window = dice.between(1, 5);
    LoaderOptions options{.global_batch = 7, .shuffle_block = block, .shuffle_window = window};
    auto order = epoch_order(samples, options, trial);
    options.shard.world_size = 3;
    ASSERT_EQ(epoch_order(samples, options, trial), order);
    ASSERT_TRUE(samples < 20 || epoch_order(samples, options, trial + 1) != order);
    for (std::size_t start = 0; start < samples; start += block * window) {
      const std::size_t end = std::min(samples, start + block * window);
      std::sort(order.data() + start, order.data() + end);
      std::size_t gaps = 0;
      for (std::size_t at = start + 1; at < end; ++at) gaps += order[at] == order[at - 1] + 1 ? 0 : 1;
      ASSERT_LE(gaps, window);
    }
    std::sort(order.begin(), order.end());
    for (std::uint64_t index = 0; index < samples; ++index) ASSERT_EQ(order[index], index);
  }
}

TEST(Sampler, GivesEachSampleOnceInOneOrderForEveryWorldSize) {
  Dice dice(5);
  for (int trial = 0; trial < 200; ++trial) {
    const std::uint64_t samples = dice.between(1, 600);
    LoaderOptions options{.global_batch = static_cast<std::size_t>(dice.between(1, 70)), .seed = dice.engine()()};
    std::vector<std::uint64_t> alone = epoch_order(samples, options, trial % 3);
    options.shard.world_size = dice.between(2, 9);
    ASSERT_EQ(epoch_order(samples, options, trial % 3), alone);
    std::vector<std::uint64_t> all(samples);
    std::iota(all.begin(), all.end(), 0);
    std::sort(alone.begin(), alone.end());
    ASSERT_EQ(alone, all);
  }
}

TEST(Sampler, ChangesTheOrderWithTheSeedAndTheEpoch) {
  EXPECT_NE(epoch_order(100, {.seed = 0}, 0), epoch_order(100, {.seed = 0}, 1));
  EXPECT_NE(epoch_order(100, {.seed = 0}, 1), epoch_order(100, {.seed = 1}, 0));
  EXPECT_THAT(epoch_order(3, {.shuffle = false}, 1), ElementsAre(0, 1, 2));
}

TEST(Sampler, FavoursNoOrder) {
  std::map<std::vector<std::uint64_t>, int> counts;
  for (int epoch = 0; epoch < 4800; ++epoch) ++counts[epoch_order(4, {}, epoch)];
  double chi_squared = 0;
  for (const auto& [order, count] : counts) chi_squared += (count - 200.0) * (count - 200.0) / 200;
  EXPECT_EQ(counts.size(), 24);
  EXPECT_LT(chi_squared, 49.7);  // One in a thousand, for 23 degrees of freedom.
}

TEST(Sampler, RefusesNonsense) {
  EXPECT_THAT(error_of<InputError>([] { pipeline::Sampler(0, {}); }), HasSubstr("no samples"));
  EXPECT_THAT(error_of<InputError>([] { pipeline::Sampler(5, {.global_batch = 0}); }), HasSubstr("global batch"));
  EXPECT_THAT(error_of<InputError>([] { pipeline::Sampler(5, {.shard = {2, 2}}); }), HasSubstr("no rank 2"));
}

}  // namespace
}  // namespace ringside::test
