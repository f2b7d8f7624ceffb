#include <ringside/dataset.hpp>

#include "pipeline/image/transform.hpp"
#include "tests/pipeline/samples.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/commands.hpp"
#include "tests/support/files.hpp"

namespace ringside::test {
namespace {

class TestSet : public testing::Test {
 protected:
  TestSet() {
    for (const char* name : {"train/cat", "train/dog", "val/dog"}) add(name, "P5 1 1 255\nx");
  }

  void add(const std::string& name, const std::string& image) const {
    std::filesystem::create_directories(folder.path() / name);
    folder.write(name + "/1.pgm", image);
  }

  [[nodiscard]] Result check() const { return run_command(ringside() + Words{"data", "check", folder.path()}); }

  Scratch folder;
};

TEST_F(TestSet, IsCheckedWithItsTrainingSet) {
  EXPECT_EQ(check().status, 0);
  add("val/cat", "P5 9 9 255\nx");
  EXPECT_THAT(check().out, HasSubstr("val/cat/1.pgm: it is a truncated"));
  add("val/Dog", "P5 1 1 255\nx");
  EXPECT_THAT(check().out, HasSubstr("Dog is not a class"));
  EXPECT_EQ(check().status, 1);
}

TEST_F(TestSet, HasTheTrainingSetsLabelsEvenIfOpenedAlone) {
  EXPECT_THAT(all_labels(*open_dataset(folder.path() / "val")), ElementsAre(1));
  EXPECT_THAT(open_test_dataset(folder.path())->warnings(), IsEmpty());
  add("val/eel", "P5 1 1 255\nx");
  EXPECT_THAT(refusal_of(folder.path() / "val"), HasSubstr("eel is not a class of the training set"));
}

TEST_F(TestSet, IsCheckedBeforeTheFirstStep) {
  add("val/cat", "P5 1 1 255\n");
  const Words train = ringside() + Words{"train", "--json", "--data", folder.path(), "--log", folder.path() / "log"};
  const Result refused = run_command(train);
  EXPECT_EQ(refused.status, 2);
  EXPECT_THAT(refused.err,
              AllOf(HasSubstr("ringside: data: images, 2 files"), HasSubstr("2 classes (cat, dog)"),
                    HasSubstr("ringside: test set: images, 2 files"), HasSubstr("val/cat/1.pgm: it is a truncated")));
  EXPECT_FALSE(std::filesystem::exists(folder.path() / "log"));
  EXPECT_EQ(run_command(train + Words{"--skip-damaged", "1"}).json()["evaluated"], 1)
      << "its stand-in is not counted twice";
  EXPECT_EQ(run_command(train + Words{"--validation-data", folder.path() / "train"}).json()["evaluated"], 2);
}

TEST(TestSets, MustMatchInTheirNamesShapesAndLabels) {
  const Scratch folder;
  const auto arrays = [&](const std::string& name, std::size_t width, const Bytes& labels) {
    folder.write("x_" + name + ".npy", npy_of(DataType::kUint8, {labels.size(), width}, Bytes(labels.size() * width)));
    folder.write("y_" + name + ".npy", npy_of(DataType::kUint8, {labels.size()}, labels));
  };
  const auto refusal = [&] { return error_of<InputError>([&] { open_test_dataset(folder.path()); }); };
  arrays("train_digits", 3, {0, 1, 2});
  arrays("val_fashion", 3, {0});
  EXPECT_EQ(open_test_dataset(folder.path() / "x_train_digits.npy"), nullptr);
  EXPECT_THAT(refusal(), AllOf(HasSubstr("x_val_fashion.npy is named as a test set"), HasSubstr("--validation-data")));
  EXPECT_THAT(all_labels(*open_test_dataset(folder.path(), {.validation_data = folder.path() / "x_val_fashion.npy"})),
              ElementsAre(0));
  arrays("test_digits", 4, {1});
  EXPECT_THAT(refusal(), HasSubstr("has inputs of uint8 [4], and the training set of uint8 [3]"));
  arrays("test_digits", 3, {3});
  EXPECT_THAT(refusal(), HasSubstr("make 4 classes, and those of the training set 3 classes"));
  arrays("test_digits", 3, {2, 1});
  EXPECT_THAT(all_labels(*open_test_dataset(folder.path())), ElementsAre(2, 1));
}

TEST(TestSets, AreNotBlamedForATransformThatLeavesImagesOfManySizes) {
  const Scratch folder;
  for (const std::string name : {"cat", "dog"}) {
    folder.write("train/" + name + "/0.ppm", flat_image(1, 4, 2));
    folder.write("val/" + name + "/0.ppm", flat_image(1, 6, 2));
  }
  for (const char* transform : {"", "resize:2"}) {
    EXPECT_THAT(error_of<InputError>([&] { open_test_dataset(folder.path(), {.transform = transform}); }),
                AllOf(HasSubstr("give a transform that ends in one size"), Not(HasSubstr("--validation-data"))));
  }
  EXPECT_EQ(open_test_dataset(folder.path(), {.transform = "resize:2x2"})->size(), 2);
}

TEST(TestSets, KeepAllOfAnImageForAnOblongCrop) {
  EXPECT_EQ(pipeline::parse_transform("random-resized-crop:112x448").for_evaluation().canonical(),
            pipeline::parse_transform("resize:128x512,center-crop:112x448").canonical());
}

}  // namespace
}  // namespace ringside::test
