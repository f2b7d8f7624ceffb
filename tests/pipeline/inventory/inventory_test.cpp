#include <fmt/core.h>

#include "pipeline/builtin_dataset.hpp"
#include "tests/pipeline/samples.hpp"

namespace ringside::test {
namespace {

std::string labelled_shard(int first, int count) {
  Members members;
  for (int sample = first; sample < first + count; ++sample) {
    members.emplace_back(fmt::format("{}.cls", sample), std::to_string(sample % 2));
    members.emplace_back(fmt::format("{}.png", sample), flat_image(static_cast<char>(sample)));
  }
  return tar_of(members);
}

std::string some_tokens(std::uint16_t first) {
  std::vector<std::uint16_t> tokens(300);
  for (std::uint16_t& token : tokens) token = first += 977;
  return bytes_of(tokens);
}

/// A small set in each format, whose training files have `train` in their paths, and whose test files have `test`.
std::vector<Members> layouts(const std::string& train, const std::string& test) {
  const auto bytes = [](const Shape& shape, const Bytes& values) { return npy_of(DataType::kUint8, shape, values); };
  const auto row = [](std::int64_t token) { return npy_of(DataType::kInt64, {300}, Integers(300, token)); };
  const std::string planes(3072, 'p');
  static const Words kShards{labelled_shard(0, 3), labelled_shard(3, 2), labelled_shard(5, 2)};
  return {
      {{train + "/cat/1.png", flat_image(1)},
       {train + "/dog/1.jfif", flat_image(2)},
       {test + "/dog/1.png", flat_image(3)}},
      {{train + "/images/cat/1.png", flat_image(1)},
       {train + "/images/dog/1.png", flat_image(2)},
       {test + "/images/dog/1.png", flat_image(3)}},
      {{"a-" + train + "-000.tar", kShards[0]},
       {"a-" + train + "-001.tar", kShards[1]},
       {"a-" + test + "-000.tar", kShards[2]}},
      {{train + "/0.tar", kShards[0]}, {train + "/1.tar", kShards[1]}, {test + "/0.tar", kShards[2]}},
      {{"X_" + train + ".npy", bytes({2, 1}, {1, 2})},
       {"y_" + train + ".npy", bytes({2}, {0, 1})},
       {"X_" + test + ".npy", bytes({1, 1}, {3})},
       {"y_" + test + ".npy", bytes({1}, {1})}},
      {{train + "-images-idx3-ubyte", idx_file({2, 1}, "ab")},
       {train + "-labels-idx1-ubyte", idx_file({2}, "\1\2")},
       {test + "-images-idx3-ubyte", idx_file({1, 1}, "c")},
       {test + "-labels-idx1-ubyte", idx_file({1}, "\1")}},
      {{train + ".bin", "\1" + planes + "\2" + planes}, {test + ".bin", "\3" + planes}},
      {{train + ".bin", some_tokens(1)}, {test + ".bin", some_tokens(2)}},
      {{"web_" + train + "_01.npy", row(1)}, {"web_" + train + "_02.npy", row(2)}, {"web_" + test + "_00.npy", row(3)}},
      {{train + ".txt", std::string(300, 'a')}, {test + ".txt", "A short one."}},
      {{train + ".jsonl", R"({"text": "one text"})"}, {test + ".jsonl", R"({"text": "another"})"}}};
}

/// Every sample of the training set and of the test set, which must exist.
using Meaning = std::array<std::vector<std::pair<Bytes, Integers>>, 2>;

Meaning meaning_of(const std::filesystem::path& path, const DatasetOptions& options = {}) {
  Meaning meaning;
  for (std::size_t part = 0; const auto& data : {open_dataset(path, options), open_test_dataset(path, options)}) {
    for (std::size_t index = 0; data && index < data->size(); ++index)
      meaning.at(part).push_back(read_sample(*data, index));
    ++part;
  }
  return meaning;
}

void put_all(const Scratch& folder, const Members& files) {
  for (const auto& [name, content] : files) folder.write(name, content);
}

TEST(Inventory, EveryFormatKnowsEverySplitsNameInAnyCase) {
  const std::vector<Members> plain = layouts("train", "val");
  for (std::size_t format = 0; format < plain.size(); ++format) {
    const Scratch usual;
    put_all(usual, plain[format]);
    const Meaning expected = meaning_of(usual.path());
    ASSERT_THAT(expected, Each(Not(IsEmpty()))) << plain[format][0].first;
    for (const auto& [train, test] : {std::pair("Training", "Test"),
                                      {"TRAIN", "Validation"},
                                      {"seg_train", "seg_test"},
                                      {"trainSet", "devSet"},
                                      {"tRaIn", "tEsT"},
                                      {"MNISTTrain", "MNISTTest"},
                                      {"traindata", "testdata"},
                                      {"train2017", "valid2017"},
                                      {"training", "t10k"}}) {
      const Scratch folder;
      put_all(folder, layouts(train, test)[format]);
      EXPECT_EQ(meaning_of(folder.path()), expected) << plain[format][0].first << " as " << train;
    }
  }
}

TEST(Inventory, AStrayFileChangesNothingOrIsRefusedWithTheFlagToPass) {
  const Words folders{"", "", "", "plots/", "old/", "logs/run1/", "train/", "val/", "train/cat/"};
  const Words stems{"loss",   "stats",     "notes",     "backup", "model",
                    "labels", "train_log", "Copy of 1", "x",      "test_results"};
  const Members contents{{".png", flat_image(9)},
                         {".txt", std::string(400, 'n')},
                         {".npy", npy_of(DataType::kFloat32, {2}, std::vector{1.F, 2.F})},
                         {".tar", labelled_shard(9, 2)},
                         {".bin", some_tokens(3)},
                         {".csv", "a,b\n"},
                         {".json", "{}"},
                         {".jsonl", R"({"text": "a stray"})"},
                         {".dat", std::string(64, '\1')},
                         {".md", "# A note"}};
  const std::vector<Members> sets = layouts("train", "val");
  Dice dice(14);
  const auto any = [&](const auto& choices) { return choices[dice.between(0, static_cast<int>(choices.size()) - 1)]; };
  int unchanged = 0;
  int refused = 0;
  for (const Members& set : sets) {
    const Scratch clean;
    put_all(clean, set);
    const Meaning expected = meaning_of(clean.path());
    const std::string own_ending = std::filesystem::path(set[0].first).extension();
    for (int trial = 0; trial < 80; ++trial) {
      const std::string place = any(folders);
      const auto [ending, content] = any(contents);
      // A file of the set's own kind, in a folder of the set's, is more data and no stray.
      if (ending == own_ending && (place.starts_with("train/") || place == "val/") &&
          set[0].first.starts_with("train/"))
        continue;
      const Scratch folder;
      put_all(folder, set);
      const std::string stray = folder.write(fmt::format("{}{}{}", place, any(stems), ending), content);
      try {
        EXPECT_EQ(meaning_of(folder.path()), expected) << set[0].first << " with " << stray;
        ++unchanged;
      } catch (const InputError& refusal) {
        EXPECT_THAT(refusal.what(), testing::ContainsRegex("--(format|data|validation-data|target|input)"));
        ++refused;
      }
    }
  }
  EXPECT_GT(unchanged, 400);
  EXPECT_GT(refused, 100);
}

TEST(Inventory, AccountsForEveryFile) {
  const Members harmless{{"README.md", "a"},  {"LICENSE", "b"},    {".DS_Store", "c"},
                         {"prepare.py", "d"}, {"info.json", "{}"}, {"plots/loss.png", flat_image(9)}};
  for (const Members& set : layouts("train", "val")) {
    const Scratch folder;
    put_all(folder, set);
    put_all(folder, harmless);
    const auto result = run_command(ringside() + Words{"data", "check", "--json", folder.path()}).json();
    std::size_t left_out = 0;
    for (const auto& some : result["left_out"]) {
      if (!some["what"].get<std::string>().starts_with("tokens")) left_out += some["count"].get<std::size_t>();
    }
    EXPECT_EQ(left_out, harmless.size()) << result["left_out"];
    const auto test = open_test_dataset(folder.path());
    EXPECT_EQ(result["data_files"].get<std::size_t>() + pipeline::as_builtin(*test)->origin.files, set.size());
  }
}

TEST(Inventory, CountsTheFilesOfTheTestSetThatIsNotUsed) {
  const std::vector<Members> with_val = layouts("train", "val");
  const std::vector<Members> with_test = layouts("train", "test");
  for (std::size_t format = 0; format < with_val.size(); ++format) {
    const Scratch folder;
    put_all(folder, with_val[format]);
    put_all(folder, with_test[format]);
    const Members& files = with_test[format];
    const auto each_has = std::count_if(files.begin(), files.end(),
                                        [](auto& file) { return file.first.find("test") != std::string::npos; });
    const std::string first = (files.end() - each_has)->first;
    for (const Words& choice : {Words{}, Words{"--validation-data", folder.path() / first}}) {
      if (!choice.empty() && first.ends_with(".png")) continue;  // A lone image has no label.
      const auto left_out =
          run_command(ringside() + Words{"data", "check", "--json", folder.path()} + choice).json()["left_out"];
      EXPECT_THAT(left_out, testing::Contains(
                                nlohmann::json{{"what", "files of a test set that is not used"}, {"count", each_has}}))
          << files[0].first;
    }
  }
}

TEST(Inventory, RefusesWhatHasTwoReadingsUntilAFlagSettlesIt) {
  const std::string image = flat_image(1);
  const std::string shard = labelled_shard(0, 2);
  struct Case {
    Members files;
    const char* refusal;
    const char* format;
    std::size_t samples;
  };
  for (const auto& [files, refusal, format, samples] : std::vector<Case>{
           {{{"a/1.png", image}, {"b/1.png", image}, {"b/2.heic", "\1\2"}}, "2.heic could be data", "images", 2},
           {{{"a/1.png", image}, {"b/1.png", image}, {"train.tar", shard}}, "more than one kind of data", "shards", 2},
           {{{"a/1.png", image}, {"b/1.png", image}, {"test/1.png", image}},
            "test does not look like a class",
            "images",
            3},
           {{{"images/1.png", image}, {"masks/1.png", image}}, "images does not look like a class", "images", 2},
           {{{"pets/a/1.png", image}, {"pets/b/1.png", image}, {"wild/1.png", image}},
            "pets does not look like",
            "images",
            3},
           {{{"a/1.png", image}, {"b/1.png", image}, {"plots/1.png", image}}, "plots does not look like", "images", 3},
           {{{"a/train/1.png", image}, {"a/test/1.png", image}, {"b/train/1.png", image}},
            "holds a test set",
            "images",
            3},
           {{{"raw/a/1.png", image}, {"raw/b/1.png", image}, {"new/a/1.png", image}, {"new/b/1.png", image}},
            "seems to hold classes",
            "images",
            4},
           {{{"a/1.png", image}, {"b/1.png", image}, {"data.h5", std::string(999, '\1')}},
            "data.h5 could be data",
            "images",
            2},
           {{{"train-0.tar", shard}, {"train-0.tgz", gzip(shard)}}, "looks like a copy", "shards", 4},
           {{{"train-0.tar", shard}, {"Copy of train-0.tar", shard}}, "looks like a copy", "shards", 4},
           {{{"train-0-of-3.tar", shard}, {"train-2-of-3.tar", shard}}, "is one of 3 files, and only 2", "shards", 4},
           {{{"1.png", image}, {"2.png", image}, {"plots/1.png", image}}, "is in no class's folder", "images", 1},
           {{{"train.txt", "some text"}, {"corpus.txt", "more text"}}, "corpus.txt could be data", "text", 1},
           {{{"train-0.tar", shard}, {"extra.tar", shard}}, "extra.tar could be data", "shards", 2},
           {{{"train-0.tar", shard}, {"train-1.tar.zst", "\x28\xb5\x2f\xfd"}},
            "train-1.tar.zst could be data",
            "shards",
            2},
           {{{"train-0.tar", shard}, {"train-0 (1).tar", shard}}, "looks like a copy", "shards", 4},
           {{{"train.txt", "some text"}, {"train.bin", some_tokens(1)}}, "more than one kind of data", "text", 1},
           {{{"a.txt", std::string(999, 'a')}, {"plots/1.png", image}, {"figures/1.png", image}},
            "more than one kind",
            "text",
            7}}) {
    const Scratch folder;
    put_all(folder, files);
    EXPECT_THAT(refusal_of(folder.path()), AllOf(HasSubstr(refusal), HasSubstr("--format")));
    EXPECT_EQ(open_dataset(folder.path(), {.format = format})->size(), samples) << refusal;
  }
}

TEST(Inventory, TakesNoLonePictureForAClassAmongLargeOnes) {
  const Scratch folder;
  for (int image = 0; image < 40; ++image) folder.write(fmt::format("{}/{}.png", image % 2, image), flat_image(1));
  folder.write("misc/1.png", flat_image(1));
  EXPECT_THAT(refusal_of(folder.path()), HasSubstr("misc does not look like a class, since all others have far more"));
  folder.write("misc/2.png", flat_image(1));
  EXPECT_EQ(open_dataset(folder.path())->spec().classes, 3);
}

TEST(Inventory, ReadsWhatHasOneReading) {
  const std::string image = flat_image(1);
  const std::string shard = labelled_shard(0, 2);
  const std::string lines = "{\"text\": \"one\"}\n{\"text\": \"two\"}\n";
  const std::string x = npy_of(DataType::kUint8, {2, 1}, Bytes{1, 2});
  const std::string y = npy_of(DataType::kUint8, {2}, Bytes{0, 1});
  const std::string idx = idx_file({2, 1}, "ab");
  struct Case {
    Members files;
    std::size_t samples;
    std::size_t test_samples;
  };
  for (const auto& [files, samples, test_samples] : std::vector<Case>{
           {{{"0.tar", shard}, {"1.tar", shard}, {"plots/loss.png", image}, {"sizes.txt", "2 2"}}, 4, 0},
           {{{"train-0.tar", shard}, {"test-0.tar", tar_of({{"a.png", image}})}}, 2, 0},
           {{{"train2017/1.png", image}, {"val2017/1.png", image}, {"unlabeled2017/1.png", image}}, 1, 0},
           {{{"bus/1.png", image}, {"train/1.png", image}, {"test_tube/1.png", image}}, 3, 0},
           {{{"xtrain.npy", x}, {"ytrain.npy", y}, {"XTest.npy", x}, {"YTest.npy", y}}, 2, 2},
           {{{"part-0.jsonl", lines}, {"part-1.json", lines}, {"info.json", "{\n}\n"}}, 4, 0},
           {{{"corpus.txt", "some text"}, {"vocab.txt", "a\nb\n"}, {"tokenizer.bin", some_tokens(1)}}, 1, 0},
           {{{"train-images.idx3-ubyte", idx},
             {"train-images-idx3-ubyte/train-images-idx3-ubyte", idx},
             {"train-labels.idx1-ubyte", idx_file({2}, "\1\2")}},
            2,
            0}}) {
    const Scratch folder;
    put_all(folder, files);
    const Meaning meaning = meaning_of(folder.path());
    EXPECT_EQ(meaning[0].size(), samples) << files[0].first;
    EXPECT_EQ(meaning[1].size(), test_samples) << files[0].first;
  }
}

TEST(Inventory, KnowsASplitFromInsideItsWrapper) {
  const Scratch folder;
  put_all(folder, layouts("train", "val")[1]);
  EXPECT_EQ(meaning_of(folder.path() / "train"), meaning_of(folder.path()));
  EXPECT_THAT(all_labels(*open_dataset(folder.path() / "val")), ElementsAre(1));
}

TEST(Inventory, NeverTrainsOnTheTestSet) {
  const Scratch folder;
  put_all(folder, {{"s/0.tar", labelled_shard(0, 2)}, {"s/1.tar", labelled_shard(2, 3)}});
  const std::string held = folder.path() / "s/1.tar";
  const Meaning meaning = meaning_of(folder.path() / "s", {.validation_data = held});
  EXPECT_EQ(meaning[0].size(), 2);
  EXPECT_EQ(meaning[1].size(), 3);
  EXPECT_THAT(error_of<InputError>([&] { meaning_of(folder.path() / "s/*.tar", {.validation_data = held}); }),
              HasSubstr("is a part of the training set too"));

  const Scratch images;
  put_all(images, layouts("train", "holdout")[0]);
  EXPECT_EQ(meaning_of(images.path(), {.validation_data = images.path() / "holdout/"})[1].size(), 1);

  const Scratch shards;
  put_all(shards, layouts("train", "val")[2]);
  shards.write("a-val-000 (1).tar", labelled_shard(0, 2));
  EXPECT_THAT(error_of<InputError>([&] { meaning_of(shards.path()); }), HasSubstr("looks like a copy"));
}

TEST(Inventory, RefusesASetThatIsVisiblyIncompleteOrShifted) {
  const Scratch folder;
  const std::string x = npy_of(DataType::kUint8, {2, 1}, Bytes{1, 2});
  put_all(folder, {{"a/x_train.npy", x},
                   {"a/y_train.npy", npy_of(DataType::kUint8, {2}, Bytes{1, 2})},
                   {"a/x_test.npy", x},
                   {"a/y_test.npy", npy_of(DataType::kUint8, {2}, Bytes{0, 1})}});
  EXPECT_THAT(error_of<InputError>([&] { meaning_of(folder.path() / "a"); }),
              HasSubstr("start at 0, and those of the training set at 1"));
  folder.write("a/x_train_1.npy", x);
  EXPECT_THAT(refusal_of(folder.path() / "a"), HasSubstr("x_train_1.npy is named as inputs to train on"));
  EXPECT_THAT(problems_of(folder.write("train.tar", labelled_shard(0, 4) + std::string(200'000, '\0'))),
              ElementsAre(HasSubstr("a download that has not finished")));
}

TEST(Inventory, FindsLabelledDataAtTheTopOfAProject) {
  const Scratch folder;
  write_pictures(folder, "train", 3);
  put_all(folder, {{"model.pt", "\1\2"},
                   {"CMakeLists.txt", "project(a)"},
                   {"build/probe.bin", some_tokens(1)},
                   {"saved/1.model", "\1\2"}});
  EXPECT_EQ(open_dataset(folder.path())->size(), 3);
  folder.write("more/train.h5", "\x89HDF");
  EXPECT_THAT(refusal_of(folder.path()), HasSubstr("train.h5 could be data"));
}

TEST(Inventory, CountsNoFileTwice) {
  const Scratch folder;
  const std::string shard = folder.write("shards/train.tar", labelled_shard(0, 2));
  folder.write("shards/train.tar.gz", gzip(read_file(shard)));
  EXPECT_EQ(open_dataset(folder.path() / "shards")->size(), 2);
  EXPECT_THAT(refusal_of(shard + "::" + shard), HasSubstr("twice"));
  std::filesystem::create_symlink("train.tar", folder.path() / "shards/val.tar");
  EXPECT_THAT(error_of<InputError>([&] { open_test_dataset(shard); }), HasSubstr("is a part of the training set too"));
  folder.write("images/a/1.png", flat_image(1));
  std::filesystem::create_directory_symlink("a", folder.path() / "images/b");
  EXPECT_THAT(refusal_of(folder.path() / "images"), HasSubstr("would count twice"));
}

TEST(Inventory, OneClassCanBeLookedAtButNotTrainedOn) {
  const Scratch folder;
  put_all(folder, {{"flat/train/images/1.png", flat_image(1)},
                   {"flat/val/images/1.png", flat_image(1)},
                   {"same/inputs.npy", npy_of(DataType::kUint8, {2}, Bytes{1, 2})},
                   {"same/targets.npy", npy_of(DataType::kUint8, {2}, Bytes{3, 3})},
                   {"none/a.tar", tar_of({{"a.png", flat_image(1)}, {"a.json", "{}"}})}});
  for (const auto& [name, refusal] : {std::pair("flat", "has only the class 'images'"),
                                      {"same", "gives every sample the same label"},
                                      {"none", "--target json:label (their other fields: json)"}}) {
    EXPECT_THAT(open_dataset(folder.path() / name)->warnings(), ElementsAre(HasSubstr(refusal)));
    const Result result = run_command(ringside() + Words{"train", "--data", folder.path() / name});
    EXPECT_EQ(result.status, 2);
    EXPECT_THAT(result.messages("error"), ElementsAre(HasSubstr(refusal)));
  }
}

/// Checkpoints hold these, so they must stay what release 0.1.0 made of the same files.
TEST(Inventory, GivesTheFingerprintsThatCheckpointsHave) {
  const std::vector<Members> sets = layouts("train", "val");
  for (const auto& [format, fingerprint] : std::map<std::size_t, std::uint64_t>{{2, 0x496a60cfb5ab6c79},
                                                                                {4, 0xde3a6c829e61446f},
                                                                                {5, 0xe30f408f4d0233cd},
                                                                                {6, 0x53a23596deb7c9e3},
                                                                                {7, 0x5030fc4ffa5b9b0a},
                                                                                {9, 0xce21cddbd22f7732}}) {
    const Scratch folder;
    put_all(folder, sets[format]);
    EXPECT_EQ(open_dataset(folder.path())->fingerprint(), fingerprint) << sets[format][0].first;
  }
  const Scratch folder;
  put_all(folder, {{"a/1.png", flat_image(1)}, {"a/x/2.png", flat_image(2)}, {"a-b/1.png", flat_image(3)}});
  EXPECT_EQ(open_dataset(folder.path(), {.transform = "imagenet-train"})->fingerprint(), 0x84372ec1fb4277c2);
}

}  // namespace
}  // namespace ringside::test
