#include "collectives/planner/buckets.hpp"

#include "tests/support/checks.hpp"

namespace ringside::test {
namespace {

collectives::Layout lay_out(const std::vector<std::size_t>& sizes, std::size_t bucket_bytes) {
  std::vector<TensorSpec> specs;
  specs.reserve(sizes.size());
  for (const std::size_t size : sizes) specs.push_back({.shape = {size}});
  return ringside::collectives::lay_out(specs, bucket_bytes);
}

TEST(Buckets, SplitTheMlpAfterItsSecondLayer) {
  EXPECT_THAT(lay_out({401408, 512, 262144, 512, 5120, 10}, 25 << 20).bucket_of, ElementsAre(1, 1, 0, 0, 0, 0));
}

TEST(Buckets, TileTheBufferFromTheEndAndHoldWholeParameters) {
  Dice dice(8);
  for (int trial = 0; trial < 300; ++trial) {
    std::vector<std::size_t> sizes(dice.between(1, 20));
    for (std::size_t& size : sizes) size = dice.one_in(8) ? 0 : dice.between(1, 3000);
    const collectives::Layout layout = lay_out(sizes, dice.between(0, 20000));
    std::size_t end = layout.floats;
    for (std::size_t bucket = 0; bucket < layout.buckets.size(); ++bucket) {
      ASSERT_EQ(layout.buckets[bucket].slice.end(), end);
      ASSERT_EQ(layout.buckets[bucket].parameters,
                std::count(layout.bucket_of.begin(), layout.bucket_of.end(), bucket));
      end = layout.buckets[bucket].slice.first;
    }
    ASSERT_EQ(end, 0);
    for (std::size_t parameter = 0; parameter < sizes.size(); ++parameter) {
      const collectives::Slice own = layout.parameters[parameter];
      const collectives::Slice bucket = layout.buckets[layout.bucket_of[parameter]].slice;
      ASSERT_TRUE(own.count == sizes[parameter] && own.first >= end && own.first % 64 == 0);
      ASSERT_TRUE(bucket.first <= own.first && own.end() <= bucket.end());
      end = own.end();
    }
  }
}

}  // namespace
}  // namespace ringside::test
