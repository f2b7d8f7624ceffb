#include "tests/pipeline/samples.hpp"

namespace ringside::test {
namespace {

namespace fs = std::filesystem;

TEST(ImageFolders, ShareClassesWithTheirTestSet) {
  const Scratch folder;
  for (const char* name : {"train/bus/1.png", "train/train/1.png", "val/train/1.png", "test/1.png"})
    put_file(folder, name, flat_image(1));
  for (const char* name : {"", "train", "train/"}) {
    EXPECT_THAT(all_labels(*open_dataset(folder.path() / name)), ElementsAre(0, 1));
    EXPECT_THAT(all_labels(*open_test_dataset(folder.path() / name)), ElementsAre(1));
  }
  EXPECT_EQ(open_dataset(folder.path() / "test")->spec().target.elements(), 0);
  put_file(folder, "val/car/1.png", flat_image(1));
  EXPECT_THAT(error_of<InputError>([&] { open_test_dataset(folder.path()); }), HasSubstr("car is not a class"));
}

TEST(ImageFolders, NameTheirFaults) {
  const Scratch folder;
  put_file(folder, "a/1.png", flat_image(1));
  put_file(folder, "a/2.png", flat_image(1, 3, 2));
  fs::create_symlink("nowhere", folder.path() / "a/3.png");
  EXPECT_THAT(problems_of(folder.path()), ElementsAre(HasSubstr("3.png: No such file")));
  EXPECT_THAT(error_of<InputError>([&] { read_sample(*open_dataset(folder.path()), 1); }),
              HasSubstr("2.png: it comes to 3 x 2"));
  fs::create_directory(folder.path() / "b");
  EXPECT_THAT(refusal_of(folder.path()), HasSubstr("/b has no image"));
  fs::create_directory_symlink("..", folder.path() / "b/up");
  EXPECT_THAT(refusal_of(folder.path()), HasSubstr("b/up is a link to a folder that holds it"));
}

TEST(Fingerprints, CoverContentClassesAndTransformButNotThePlace) {
  const auto fingerprint = [](const std::string& name, char level, const std::string& transform) {
    const Scratch folder;
    put_file(folder, name, flat_image(level));
    return open_dataset(folder.path(), {.transform = transform})->fingerprint();
  };
  const std::uint64_t usual = fingerprint("cat/1.png", 1, "flip");
  EXPECT_EQ(fingerprint("train/cat/1.png", 1, "flip:0.5"), usual);
  EXPECT_NE(fingerprint("dog/1.png", 1, "flip"), usual);
  EXPECT_NE(fingerprint("cat/1.png", 2, "flip"), usual);
  EXPECT_NE(fingerprint("cat/1.png", 1, "flip:0.4"), usual);
}

TEST(ImageFolders, HaveTorchvisionsOrderAndLabels) {
  const Scratch folder;
  for (const nlohmann::json& name : oracle()["folder"]["files"]) put_file(folder, name, flat_image(1));
  for (const char* name : {".ipynb_checkpoints/a.png", "2/._z.webp", "__MACOSX/2/._z.webp", "labels.txt"})
    put_file(folder, name, "junk");
  const auto data = open_dataset(folder.path());
  nlohmann::json samples;
  for (std::size_t index = 0; index < data->size(); ++index) {
    samples.push_back(
        {data->name(index).substr(folder.path().native().size() + 1), read_sample(*data, index).second[0]});
  }
  EXPECT_EQ(samples, oracle()["folder"]["samples"]);
  EXPECT_EQ(data->spec(), (SampleSpec{.input = {DataType::kUint8, {3, 2, 2}}, .classes = 4}));
  EXPECT_THAT(data->warnings(), ElementsAre(HasSubstr("left out hidden files or folders: 3"),
                                            HasSubstr("left out files of other kinds: 1")));
}

}  // namespace
}  // namespace ringside::test
