// Files that change under a loader, and samples that it skips.

#include <map>

#include <ringside/loader.hpp>

#include "platform/storage/storage_wait.hpp"
#include "tests/pipeline/samples.hpp"

namespace ringside::test {
namespace {

/// What a loader throws once `change` has been made to the open data.
template <class Change>
std::string error_after(const std::filesystem::path& path, Change change) {
  const auto data = open_dataset(path);
  change();
  Device device = Device::cpu();
  try {
    for (Loader loader(device, data, {.max_skipped = 1000}); loader.position() < loader.batches_per_epoch();)
      loader.next();
  } catch (const InputError& error) {
    return std::string("taken for damage: ") + error.what();
  } catch (const Error& error) {
    return error.what();
  }
  return "(nothing was thrown)";
}

TEST(ChangedFiles, AreNamedAndNeverSkippedInAnyFormat) {
  Members files{{"arrays/inputs.npy", npy_of(DataType::kUint8, {2, 9000}, Bytes(18'000, 1))},
                {"idx/a-images", idx_file({2, 9000}, std::string(18'000, 'a'))},
                {"cifar/data_batch_1.bin", std::string(3 * 3073, '\1')},
                {"text/a.txt", std::string(18'000, 'a')},
                {"texts/3.txt", std::string(18'000, 'a')},
                {"shards/a.tar", tar_of(one_sample(1))}};
  for (const auto& [name, content] : files) {
    for (const std::string change : {"shrunk", "changed or replaced"}) {
      const Scratch folder;
      folder.write("arrays/targets.npy", npy_of(DataType::kUint8, {2}, Bytes{0, 1}));
      folder.write("idx/a-labels", idx_file({2}, "\1\2"));
      for (int other = 10; other < 20; ++other)
        folder.write("texts/" + std::to_string(other) + ".txt", std::string(129, 'b'));
      const auto path = folder.write(name, content);
      const std::string error = error_after(path.parent_path(), [&] {
        if (change == "shrunk") return std::filesystem::resize_file(path, 100);
        const auto other = folder.write("other", read_file(path));
        std::filesystem::last_write_time(other, std::filesystem::last_write_time(path) + std::chrono::seconds(1));
        std::filesystem::rename(other, path);
      });
      EXPECT_THAT(error, AllOf(testing::StartsWith(path.string()), HasSubstr(change)));
    }
  }
}

TEST(ChangedFiles, AnImageMustStayAsItWasFirstRead) {
  const Scratch folder;
  folder.write("a/1.png", flat_image(1));
  const auto data = open_dataset(folder.path());
  EXPECT_EQ(read_sample(*data, 0), read_sample(*data, 0));
  // One change in 65,535 has the same mark, so try two.
  const auto rewrite = [&] {
    for (const char* end : {"\n", "\n\n"}) {
      folder.write("a/1.png", flat_image(2) + end);
      read_sample(*data, 0);
    }
  };
  EXPECT_THAT(error_of<InputError>(rewrite), HasSubstr("1.png: it has been changed or replaced"));
}

TEST(ChangedFiles, AReadThatHangsCanBeNamedFromAnotherThread) {
  Gate gate;
  std::thread reader([&] {
    const storage::StorageWait outer([] { return "a sample"; });
    const storage::StorageWait inner([] { return "a file"; });
    gate.pass();
  });
  EXPECT_TRUE(eventually([] {
    return storage::StorageWait::longest(base::Seconds(0)).value_or(storage::StorageWait::Longest{}).subject ==
           "a file";
  }));
  gate.open();
  reader.join();
  EXPECT_FALSE(storage::StorageWait::longest(base::Seconds(0)));
}

/// Each sample is its own index, and the first half are damaged.
struct HalfDamaged final : Dataset {
  static constexpr std::size_t kSize = 2000;

  [[nodiscard]] std::size_t size() const override { return kSize; }
  [[nodiscard]] SampleSpec spec() const override { return {.input = {DataType::kInt64}}; }
  void read(std::size_t index, const Sample& sample) const override {
    if (index < kSize / 2) throw InputError("damaged");
    std::memcpy(sample.input.data(), &index, sizeof index);
  }
};

TEST(Skipping, SpreadsTheReplacementsOfNeighboursAndSaysWhereTheyAre) {
  Device device = Device::cpu();
  Loader loader(device, std::make_shared<HalfDamaged>(), {.global_batch = 2000, .shuffle = false, .max_skipped = 1000});
  const Batch& batch = loader.next();
  device.compute().synchronize();
  std::map<std::int64_t, int> uses;
  for (const std::int64_t index : std::span(static_cast<const std::int64_t*>(batch.inputs), batch.size)) ++uses[index];
  EXPECT_THAT(uses, Each(testing::Pair(testing::Ge(1000), testing::Le(10))));
  ASSERT_EQ(batch.replaced.size(), 1000);
  EXPECT_EQ(batch.replaced.back(), 999);
}

TEST(Skipping, NeverHidesTheRestOfAShard) {
  const Scratch folder;
  folder.write("train-0.tar", tar_of(one_sample(0)));
  folder.write("train-1.tar", tar_of(one_sample(1)).substr(0, 1200));
  Device device = Device::cpu();
  EXPECT_THAT(error_of<InputError>([&] { Loader(device, open_dataset(folder.path()), {.max_skipped = 9}); }),
              AllOf(HasSubstr("train-1.tar: it is truncated"), HasSubstr("unknown number of samples")));
}

TEST(Skipping, IsSaidAtOnceCountedOnceAndBarsNoResume) {
  const Scratch folder;
  for (int number = 0; number < 8; ++number)
    folder.write("data/" + std::to_string(number % 2) + "/" + std::to_string(number) + ".ppm",
                 flat_image(static_cast<char>(number)));
  const Words train =
      mpirun(2) + ringside() +
      Words{"train",          "--json", "--data", folder.path() / "data", "--checkpoint", folder.path() / "saved",
            "--skip-damaged", "1",      "--steps"};
  EXPECT_EQ(run_command(train + Words{"2"}).json()["skipped_samples"], 0);
  folder.write("data/1/3.ppm", flat_image(3).substr(0, 15));
  const Result resumed = run_command(train + Words{"20"});
  EXPECT_EQ(resumed.json()["first_step"], 2);
  EXPECT_EQ(resumed.json()["skipped_samples"], 1) << "though both ranks meet it";
  EXPECT_THAT(resumed.messages("warning"), testing::Contains(testing::ContainsRegex("rank . on .*: skipped .*3.ppm")));
  folder.write("data/0/2.ppm", flat_image(99));
  EXPECT_THAT(run_command(train + Words{"21"}).err,
              AllOf(HasSubstr("is of other data: the transform, or the files'"), HasSubstr("name a new folder")));
}

}  // namespace
}  // namespace ringside::test
