#include <ringside/loader.hpp>

#include "tests/pipeline/samples.hpp"

namespace ringside::test {
namespace {

namespace fs = std::filesystem;

TEST(Shards, FollowWebDatasetsRulesInEveryTarFormat) {
  const std::string deep = std::string(90, 'd') + "/b.c/" + std::string(60, 'x');
  for (const char* format : {"ustar", "gnu", "pax"}) {
    const std::string tar = tar_of({{"README", "no dot"},
                                    {"__meta__/a.txt", "x"},
                                    {deep + ".seg.png", flat_image(9)},
                                    {"d/._y.jpg", "junk"},
                                    {deep + ".JPG", flat_image(1)},
                                    {deep + ".cls", "7\r\n"},
                                    {"y.cls", "0"},
                                    {"y.png.gz", gzip(flat_image(2))}},
                                   format);
    for (const std::string& stored : {tar, gzip(tar)}) {
      const Scratch folder;
      const auto data = open_dataset(folder.write("shard", stored));
      EXPECT_THAT(all_labels(*data), ElementsAre(7, 0)) << format;
      EXPECT_THAT(read_sample(*data, 0).first, Each(1));
      EXPECT_THAT(read_sample(*data, 1).first, Each(2));
      EXPECT_EQ(data->spec().classes, 8);
      EXPECT_THAT(data->name(0), testing::StartsWith(deep + ".JPG in "));
      EXPECT_THAT(data->warnings(), ElementsAre(HasSubstr("left out hidden members of the shards: 1")));
    }
  }
}

TEST(Shards, AreNamedByPatternsFoldersAndPrefixes) {
  const Scratch folder;
  for (int shard = 0; shard < 3; ++shard)
    folder.write("set-train-0" + std::to_string(shard) + ".tar", tar_of(one_sample(shard)));
  folder.write("set-val-00.tar", tar_of(one_sample(1)));
  folder.write("set-test-00.tar", tar_of(one_sample(0)));
  for (const char* name : {"", "set-train", "set-train-{00..02}.tar", "set-train-*.tar"}) {
    EXPECT_THAT(all_labels(*open_dataset(folder.path() / name)), ElementsAre(0, 1, 2)) << name;
    EXPECT_THAT(all_labels(*open_test_dataset(folder.path() / name)), ElementsAre(1)) << name;
  }
  setenv("WDS_ROOT", folder.path().c_str(), 1);
  EXPECT_THAT(all_labels(*open_dataset("${ROOT}/set-train-02.tar::${ROOT}/set-val-00.tar")), ElementsAre(2, 1));
  EXPECT_EQ(open_test_dataset(folder.path() / "set-val-00.tar"), nullptr);
  EXPECT_THAT(refusal_of(folder.path() / "set-train-{00..03}.tar"), HasSubstr("set-train-03.tar: No such file"));
  EXPECT_THAT(refusal_of("gs://bucket/a.tar"), HasSubstr("only files and s3:// are read"));
}

TEST(Shards, ListEachFaultWithItsShardKeyAndFields) {
  const Scratch folder;
  const std::string image = flat_image(1);
  const auto path = folder.write("a.tar", tar_of({{"a.png", image},
                                                  {"a.cls", "1"},
                                                  {"b.cls", "1"},
                                                  {"c.png", image},
                                                  {"c.cls", "cat"},
                                                  {"b.png", image},
                                                  {"d.png", "junk"},
                                                  {"d.cls", "1"},
                                                  {"e.png", image},
                                                  {"e.PNG", image}}));
  EXPECT_THAT(
      problems_of(path),
      ElementsAre(AllOf(HasSubstr("a.tar: the sample 'b' has no image field"), HasSubstr("(its fields: cls)")),
                  HasSubstr("'c' has the label 'cat'"), AllOf(HasSubstr("b.png in "), HasSubstr("no cls field")),
                  AllOf(HasSubstr("d.png in "), HasSubstr("not a JPEG")), HasSubstr("'e' has a field twice")));
}

TEST(Shards, ThatAreCutShortAreRefusedBeforeTraining) {
  const Scratch folder;
  const std::string tar =
      tar_of({{"a.cls", "1"}, {"a.png", flat_image(1)}, {"b.cls", "1"}, {"b.png", flat_image(1)}}, "ustar");
  Device device = Device::cpu();
  for (std::size_t bytes = 0; bytes <= 4096; bytes += 64) {
    const auto path = folder.write("a.tar", tar.substr(0, bytes));
    EXPECT_THAT(error_of<InputError>([&] { Loader(device, open_dataset(path)); }), HasSubstr("a.tar: it is truncated"))
        << bytes;
  }
  EXPECT_THAT(refusal_of(folder.write("a.tar", gzip(tar).substr(0, gzip(tar).size() - 9))),
              HasSubstr("gzip data is truncated"));
}

TEST(Shards, MayHoldArraysOrText) {
  const Scratch folder;
  const auto arrays =
      folder.write("a.tar", tar_of({{"a.npy", npy_of(DataType::kFloat32, {2, 1}, std::vector{1.F, 2.F})},
                                    {"a.cls", "3"},
                                    {"b.npy", npy_of(DataType::kFloat32, {1}, std::vector{1.F})},
                                    {"b.cls", "3"}}));
  EXPECT_EQ(read_sample<float>(*open_dataset(arrays), 0), std::pair(std::vector{1.F, 2.F}, Integers{3}));
  EXPECT_THAT(problems_of(arrays), ElementsAre(HasSubstr("is not the first sample's (2, 1)")));
  const auto texts = open_dataset(folder.write("b.tar", tar_of({{"a.txt", "a\xff"}})), {.sequence_length = 3});
  EXPECT_EQ(read_sample<std::int64_t>(*texts, 0), std::pair(Integers{'a', 0, 0}, Integers{255, -100, -100}));
}

TEST(Shards, TakeAFieldOnlyWhereThereIsNoChoice) {
  const Scratch folder;
  const auto shard = [&](const Members& fields) {
    Members members;
    for (const char* key : {"a.", "b."}) {
      for (const auto& [field, content] : fields) members.emplace_back(key + field, content);
    }
    return folder.write("a.tar", tar_of(members));
  };
  const auto path = shard(
      {{"depth.png", flat_image(7)}, {"rgb.png", flat_image(9)}, {"id", "77"}, {"json", R"({"a": {"label": 3.0}})"}});
  EXPECT_THAT(refusal_of(path), AllOf(HasSubstr("--input"), HasSubstr("depth.png, rgb.png")));
  EXPECT_THAT(open_dataset(path, {.input = "RGB.png"})->warnings(),
              ElementsAre(AllOf(HasSubstr("no labels"), HasSubstr("--target"))));
  EXPECT_EQ(read_sample(*open_dataset(path, {.input = "rgb.png", .target = "json:a.label"}), 1),
            std::pair(Bytes(12, 9), Integers{3}));
  EXPECT_THAT(refusal_of(path, {.input = "rgb.png", .target = "json:label"}),
              HasSubstr("has no 'label' in its json field"));
  EXPECT_THAT(refusal_of(path, {.input = "rgb.png", .target = "cls"}), HasSubstr("has no cls field"));
  EXPECT_THAT(all_labels(*open_dataset(shard({{"input.png", flat_image(1)}, {"output.cls", "4"}}))), ElementsAre(4, 4));
  EXPECT_THAT(refusal_of(shard({{"png", flat_image(1)}, {"coarse.cls", "1"}, {"fine.cls", "4"}})),
              HasSubstr("--target"));
  EXPECT_THAT(refusal_of(shard({{"png", flat_image(1)}, {"1.png", flat_image(1)}})), HasSubstr("first dot"));
}

TEST(Shards, ReadWhatTarStoredAsLinks) {
  const Scratch folder;
  const std::string name(120, 'n');
  put_file(folder, "in/" + name + ".cls", "2");
  put_file(folder, "in/" + name + ".png", flat_image(5));
  for (const std::string ending : {".cls", ".png"}) {
    fs::create_hard_link(folder.path() / "in" / (name + ending), folder.path() / "in" / ("x" + ending));
    fs::create_symlink("x" + ending, folder.path() / "in" / ("a" + ending));
  }
  for (const char* format : {"gnu", "pax"}) {
    const auto data = open_dataset(folder.write(
        "a.tar", run_command({"tar", "--format", format, "--sort=name", "-C", folder.path(), "-cf", "-", "in"}).out));
    ASSERT_EQ(data->size(), 3);
    for (std::size_t index = 0; index < 3; ++index)
      EXPECT_EQ(read_sample(*data, index), std::pair(Bytes(12, 5), Integers{2}));
    EXPECT_THAT(data->name(2), HasSubstr("in/x.png in "));
  }
}

TEST(Shards, ThatAreGzippedShareOneOpenFile) {
  const Scratch folder;
  for (int shard = 100; shard < 160; ++shard)
    folder.write("train-" + std::to_string(shard) + ".tar.gz", gzip(tar_of(one_sample(shard - 100))));
  const Words limited{"sh", "-c", R"(ulimit -n 40; exec "$@")", "sh"};
  const auto result = run_command(limited + ringside() + Words{"data", "check", "--json", folder.path()}).json();
  EXPECT_EQ(result["classes"], 60);
  EXPECT_THAT(read_sample(*open_dataset(folder.path()), 59).first, Each(59));
}

}  // namespace
}  // namespace ringside::test
