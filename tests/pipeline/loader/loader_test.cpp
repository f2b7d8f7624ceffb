#include <map>
#include <mutex>
#include <numeric>
#include <set>

#include <ringside/loader.hpp>

#include "pipeline/loader/batch_info.hpp"
#include "pipeline/loader/sampler.hpp"
#include "platform/topology/placement/binding.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/datasets.hpp"

namespace ringside::test {
namespace {

/// Each sample's label is its index.
std::shared_ptr<Rows> numbered(std::size_t count) { return std::make_shared<Rows>(count, 3, count); }

std::vector<std::int64_t> labels_of(Device& device, const Batch& batch) {
  device.compute().synchronize();
  const auto* labels = static_cast<const std::int64_t*>(batch.targets);
  return {labels, labels + batch.size};
}

TEST(Loader, DeliversTheSamplersOrderForAnyWorkersAndDepth) {
  Device device = Device::cpu();
  const auto data = numbered(53);
  for (const auto& [workers, depth] : {std::pair{1, 2}, {3, 2}, {4, 7}}) {
    const LoaderOptions options{.shard = {1, 3}, .global_batch = 13, .seed = 9, .workers = workers, .depth = depth};
    const pipeline::Sampler sampler(53, options);
    Loader loader(device, data, options);
    std::uint64_t number = 0;
    for (std::uint64_t epoch = 0; epoch < 3; ++epoch) {
      for (const Batch& batch : loader) {
        const pipeline::BatchSpan span = sampler.batch(number++);
        const auto labels = labels_of(device, batch);
        ASSERT_EQ(labels.size(), span.size);
        EXPECT_EQ(batch.epoch, epoch);
        for (std::size_t i = 0; i < span.size; ++i) {
          EXPECT_EQ(labels[i], sampler.sample(epoch, span.first + i));
          EXPECT_EQ(static_cast<const float*>(batch.inputs)[3 * i + 2], data->inputs[3 * labels[i] + 2]);
        }
      }
      EXPECT_EQ(number, 5 * (epoch + 1));
    }
  }
}

TEST(Loader, KeepsThatOrderThroughLargeBatches) {
  Device device = Device::cpu();
  for (const std::size_t samples : {257, 1024, 1500}) {
    const pipeline::Sampler sampler(samples, {});
    Loader loader(device, numbered(samples), {.global_batch = samples});
    const auto labels = labels_of(device, loader.next());
    for (std::size_t i = 0; i < samples; ++i) ASSERT_EQ(labels.at(i), sampler.sample(0, i));
    EXPECT_EQ(std::set(labels.begin(), labels.end()).size(), samples);
  }
}

TEST(Loader, StagesTheNextBatchWhileComputeIsHeld) {
  Device device = Device::cpu();
  const auto data = numbered(100);
  std::atomic<int> reads = 0;
  data->on_read = [&](std::size_t, const Sample&) { ++reads; };
  Loader loader(device, data, {.global_batch = 2, .shuffle = false, .workers = 1, .depth = 3});
  loader.next();
  Gate gate;
  device.compute().enqueue([&gate] { gate.pass(); });
  const Event computed = device.compute().record();

  EXPECT_TRUE(eventually([&] { return reads == 6; })) << "the pool fills without being asked, and goes no further";
  const Batch& second = loader.next();
  EXPECT_TRUE(eventually([&] { return second.info->copied.done(); }));
  EXPECT_EQ(static_cast<const std::int64_t*>(second.targets)[1], 3);
  EXPECT_FALSE(computed.done());
  gate.open();
  computed.synchronize();
}

TEST(Loader, UsesAFixedPoolOfSlots) {
  Device device = Device::cpu();
  Loader loader(device, numbered(40), {.global_batch = 2, .depth = 3});
  std::set<const void*> slots;
  for (const Batch& batch : loader) slots.insert(batch.inputs);
  EXPECT_EQ(slots.size(), 3);
}

TEST(Loader, GoesOnFromWhereALoopWasLeft) {
  Device device = Device::cpu();
  Loader loader(device, numbered(5), {.global_batch = 2, .shuffle = false});
  EXPECT_THAT(labels_of(device, *loader.begin()), ElementsAre(0, 1));
  std::vector<std::vector<std::int64_t>> rest;
  for (const Batch& batch : loader) rest.push_back(labels_of(device, batch));
  EXPECT_THAT(rest, ElementsAre(ElementsAre(2, 3), ElementsAre(4)));
}

TEST(Loader, RaisesAWorkersErrorAtItsOwnBatch) {
  Device device = Device::cpu();
  const auto data = numbered(10);
  data->on_read = [](std::size_t index, const Sample&) {
    if (index == 4) throw Error("the disk is on fire");
  };
  Loader loader(device, data, {.global_batch = 2, .shuffle = false, .workers = 2});
  loader.next();
  loader.next();
  for (int again = 0; again < 2; ++again) EXPECT_EQ(error_of([&] { loader.next(); }), "the disk is on fire");
}

/// The labels of two epochs, in the order of the global batches.
std::vector<std::uint64_t> history(const std::shared_ptr<Rows>& data, LoaderOptions options) {
  Device device = Device::cpu();
  std::vector<Loader> ranks;
  for (; options.shard.rank < options.shard.world_size; ++options.shard.rank) ranks.emplace_back(device, data, options);
  std::vector<std::uint64_t> seen;
  for (std::uint64_t step = 0; step < 2 * ranks[0].batches_per_epoch(); ++step) {
    for (Loader& loader : ranks) {
      const Batch& batch = loader.next();
      device.compute().synchronize();
      for (std::size_t i = 0; i < batch.size; ++i) seen.push_back(static_cast<const std::int64_t*>(batch.targets)[i]);
    }
  }
  return seen;
}

TEST(Loader, GivesEachSampleASeedOfItsEpochAndIndexAlone) {
  const auto seeds = [](const LoaderOptions& options) {
    const auto data = numbered(20);
    std::mutex mutex;
    std::map<std::size_t, std::set<std::uint64_t>> seen;
    data->on_read = [&](std::size_t index, const Sample& sample) {
      const std::lock_guard lock(mutex);
      seen[index].insert(sample.seed);
    };
    history(data, options);
    return seen;
  };
  const pipeline::Sampler sampler(20, {.seed = 3});
  std::set<std::uint64_t> distinct;
  for (const LoaderOptions& options :
       {LoaderOptions{.global_batch = 7, .seed = 3, .workers = 1},
        LoaderOptions{.shard = {0, 3}, .global_batch = 4, .seed = 3, .shuffle = false, .workers = 3}}) {
    for (const auto& [index, own] : seeds(options)) {
      EXPECT_THAT(own, testing::IsSupersetOf({sampler.seed_of(0, index), sampler.seed_of(1, index)}));
      distinct.insert(
          {sampler.seed_of(0, index), sampler.seed_of(1, index), pipeline::Sampler(20, {}).seed_of(0, index)});
    }
  }
  EXPECT_EQ(distinct.size(), 60);
}

TEST(Loader, SeeksAnywhereWithoutReadingWhatLiesBetween) {
  Device device = Device::cpu();
  const LoaderOptions options{.global_batch = 4, .workers = 3};
  const pipeline::Sampler sampler(50, options);
  Loader loader(device, numbered(50), options);
  for (const std::uint64_t position : {1'000'000'000'000ULL, 0ULL, 1ULL, 12ULL, 14ULL, 13ULL}) {
    loader.seek(position);
    for (std::uint64_t number = position; number < position + 2; ++number) {
      ASSERT_EQ(loader.position(), number);
      const pipeline::BatchSpan span = sampler.batch(number);
      const auto labels = labels_of(device, loader.next());
      for (std::size_t i = 0; i < span.size; ++i) EXPECT_EQ(labels.at(i), sampler.sample(span.epoch, span.first + i));
    }
  }
  EXPECT_LT(loader.statistics().samples, 200);
}

TEST(Loader, OneSlowSampleDoesNotStallTheOthers) {
  Device device = Device::cpu();
  const auto data = numbered(100);
  Gate gate;
  std::atomic<int> reads = 0;
  data->on_read = [&](std::size_t index, const Sample&) { index == 0 ? gate.pass() : void(++reads); };
  Loader loader(device, data, {.global_batch = 8, .shuffle = false, .workers = 2, .depth = 3});
  EXPECT_TRUE(eventually([&] { return reads == 23; }));
  gate.open();
  EXPECT_EQ(labels_of(device, loader.next()).front(), 0);
}

TEST(Loader, AsksForSamplesBeyondThePoolBeforeTheyAreRead) {
  struct Distant final : Dataset {
    [[nodiscard]] std::size_t size() const override { return 100'000; }
    [[nodiscard]] SampleSpec spec() const override { return {}; }
    void read(std::size_t /*index*/, const Sample& /*sample*/) const override {}
    [[nodiscard]] bool read_ahead(std::size_t index) const override {
      last_asked = index;
      return true;
    }
    mutable std::atomic<std::size_t> last_asked = 0;
  };
  Device device = Device::cpu();
  const auto data = std::make_shared<Distant>();
  Loader loader(device, data, {.global_batch = 4, .shuffle = false, .depth = 2});
  EXPECT_TRUE(eventually([&] { return data->last_asked == 255; }));
  loader.seek(3200);
  EXPECT_TRUE(eventually([&] { return data->last_asked == 12'800 + 255; }));
}

TEST(Loader, SkipsDamagedSamplesAlikeOnAnyRanksUpToALimit) {
  const auto data = numbered(23);
  data->on_read = [](std::size_t index, const Sample&) {
    if (index % 10 == 2) throw InputError("file " + std::to_string(index) + " is torn");
  };
  const auto alone = history(data, {.global_batch = 5, .workers = 1, .max_skipped = 3});
  EXPECT_EQ(alone.size(), 46);
  EXPECT_EQ(std::set(alone.begin(), alone.end()).size(), 20);
  EXPECT_EQ(history(data, {.shard = {0, 3}, .global_batch = 5, .workers = 3, .max_skipped = 3}), alone);
  EXPECT_THAT(error_of<InputError>([&] { history(data, {.max_skipped = 2}); }),
              HasSubstr("file 22 is torn; that is one more damaged sample than the 2"));
  EXPECT_EQ(error_of<InputError>([&] { history(data, {.shuffle = false, .workers = 3}); }), "file 2 is torn");

  Device device = Device::cpu();
  Loader loader(device, data, {.max_skipped = 9});
  for (int epoch = 0; epoch < 2; ++epoch) EXPECT_EQ(loader.next().info->statistics.skipped, 3);
  EXPECT_THAT(loader.warnings(),
              ElementsAre("skipped file 2 is torn", "skipped file 12 is torn", "skipped file 22 is torn"));
  const auto hopeless = numbered(2);
  hopeless->labels = {-1, -1};
  EXPECT_THAT(error_of<InputError>([&] { history(hopeless, {.max_skipped = 9}); }),
              HasSubstr("every sample is damaged"));
}

TEST(Loader, CountsAUsersDatasetAsReadingOnTheCallersCpus) {
  Device device = Device::cpu();
  const auto data = numbered(4);
  const std::string cpus = topology::current_cpus().to_string();
  data->on_read = [&](std::size_t, const Sample&) {
    EXPECT_EQ(topology::current_cpus().to_string(), cpus);
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  };
  Loader loader(device, data);
  const LoaderStatistics totals = loader.next().info->statistics;
  EXPECT_GE(totals.read, 0.02);
  EXPECT_EQ(totals.decode + totals.transform, 0);
  EXPECT_EQ(totals.bytes_read, 20 * totals.samples);
}

TEST(Loader, RefusesBadLabelsAndOptions) {
  Device device = Device::cpu();
  const auto data = numbered(4);
  data->labels[2] = -7;
  EXPECT_THAT(error_of<InputError>([&] { Loader(device, data).next(); }), HasSubstr("sample 2 has label -7"));
  EXPECT_THAT(error_of<InputError>([&] { Loader(device, nullptr); }), HasSubstr("null"));
  EXPECT_THAT(error_of<InputError>([&] { Loader(device, data, {.depth = 1}); }), HasSubstr("depth"));
  EXPECT_THAT(error_of<InputError>([&] { Loader(device, data, {.workers = -1}); }), HasSubstr("workers"));
}

}  // namespace
}  // namespace ringside::test
