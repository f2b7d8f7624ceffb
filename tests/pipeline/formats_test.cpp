#include <numeric>

#include <ringside/loader.hpp>

#include "pipeline/inventory/patterns.hpp"
#include "platform/storage/npy.hpp"
#include "platform/storage/tar.hpp"
#include "tests/pipeline/samples.hpp"
#include "tests/support/commands.hpp"
#include "tests/support/corpus.hpp"
#include "tools/data/check.hpp"

namespace ringside::test {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;

TEST(Patterns, ExpandAsBashDoes) {
  for (const char* pattern : {"a-{08..11}.tar", "{3..-1}", "{0..8..3}x{a,b}", "{10..1..4}", "a{,b,{1..2}c}d", "{a..c}",
                              "{x}", "{{1,2}}", "{1..x}", "{-01..1}"}) {
    std::string lines;
    for (const std::string& name : pipeline::expand_braces(pattern)) lines += name + "\n";
    EXPECT_EQ(lines, run_command({"bash", "-c", "printf '%s\\n' "s + pattern}).out);
  }
  for (const char* pattern : {"a{1..2", "a}b", "{{1,2}"})
    EXPECT_THAT(error_of<InputError>([&] { pipeline::expand_braces(pattern); }), HasSubstr("not balanced"));
  EXPECT_THAT(error_of<InputError>([] { pipeline::expand_braces("{0..2000000000}"); }), HasSubstr("too many"));
}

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

TEST(Shards, TakeASizeInBinary) {
  std::string tar = tar_of({{"a.txt", "hello"}}, "gnu");
  tar.replace(124, 12, "\x80" + std::string(10, '\0') + "\5").replace(148, 8, 8, ' ');
  std::snprintf(&tar[148], 7, "%06o",
                std::accumulate(&tar[0], &tar[512], 0U, [](unsigned sum, unsigned char byte) { return sum + byte; }));
  EXPECT_EQ(storage::TarReader(tar).next().value().content, "hello");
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
  EXPECT_THAT(refusal_of("s3://bucket/a.tar"), HasSubstr("only files are read"));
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

TEST(Arrays, OfWholeNumbersAreLabelsEvenAsFloats) {
  const Scratch folder;
  folder.write("x.npy", npy_of(DataType::kUint8, {4}, Bytes(4)));
  const auto target_of = [&](const std::vector<float>& values, const DatasetOptions& options = {}) {
    folder.write("y.npy", npy_of(DataType::kFloat32, {4}, values));
    return open_dataset(folder.path(), options)->spec().target.type;
  };
  EXPECT_EQ(target_of({0, 1, 0.5, 1}), DataType::kFloat32);
  EXPECT_EQ(target_of({10, 20, 30, 40}), DataType::kFloat32);
  EXPECT_EQ(target_of({0, 2, 0, 1}, {.float_targets = true}), DataType::kFloat32);
  EXPECT_THAT(all_labels(*open_dataset(folder.path())), ElementsAre(0, 2, 0, 1));
}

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

TEST(Arrays, PairWithTheirTargetsAndTheirTestSet) {
  for (const Words& names : {Words{"train/inputs.npy", "train/targets.npy", "val/inputs.npy", "val/targets.npy"},
                             Words{"X_train.npy", "y_train.npy", "X_test.npy", "y_test.npy"}}) {
    const Scratch folder;
    put_file(folder, names[0], npy_of(DataType::kUint8, {2, 1, 2, 3}, Bytes{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}));
    put_file(folder, names[1], npy_of(DataType::kUint8, {2}, Bytes{4, 1}));
    put_file(folder, names[2], npy_of(DataType::kUint8, {1, 1, 2, 3}, Bytes(6)));
    put_file(folder, names[3], npy_of(DataType::kInt64, {1}, Integers{2}));
    for (const fs::path& path : {folder.path(), folder.path() / names[0]}) {
      EXPECT_THAT(all_labels(*open_dataset(path)), ElementsAre(4, 1));
      EXPECT_EQ(open_dataset(path)->spec().classes, 5);
      EXPECT_THAT(all_labels(*open_test_dataset(path)), ElementsAre(2));
    }
    EXPECT_THAT(read_sample(*open_dataset(folder.path(), {.transform = "flip:1"}), 0).first,
                ElementsAre(3, 2, 1, 6, 5, 4));
    folder.write(names[1], npy_of(DataType::kInt64, {2}, Integers{0, -1}));
    EXPECT_THAT(problems_of(folder.path()), ElementsAre(HasSubstr("has label -1")));
    folder.write(names[1], npy_of(DataType::kInt64, {1}, Integers{0}));
    EXPECT_THAT(refusal_of(folder.path()), AllOf(HasSubstr("2 samples"), HasSubstr("1 targets")));
    fs::remove(folder.path() / names[1]);
    if (names[0].ends_with("inputs.npy")) {
      EXPECT_THAT(refusal_of(folder.path()), HasSubstr("no targets.npy beside"));
    }
  }
}

TEST(Arrays, NameTheFaultInABadFile) {
  const Scratch folder;
  const auto with_header = [&](const std::string& text) {
    return folder.write("a.npy", "\x93NUMPY\1\0"s + static_cast<char>(text.size()) + '\0' + text + "\0\0\xc0\x7f"s);
  };
  const auto refusal = [&](const std::string& type, const std::string& shape) {
    return refusal_of(with_header("{'descr': " + type + ", 'fortran_order': False, 'shape': " + shape + "}"));
  };
  EXPECT_THAT(problems_of(with_header(R"({"shape":(1L,1L),"fortran_order":True,"descr":"=f4"})")),
              ElementsAre(HasSubstr("NaN")));
  EXPECT_THAT(refusal("'|O'", "(1,)"), HasSubstr("a.npy: it holds pickled"));
  EXPECT_THAT(refusal("[('a', '<f4')]", "(1,)"), HasSubstr("records"));
  EXPECT_THAT(refusal("'<c8'", "(1,)"), HasSubstr("the type '<c8'"));
  EXPECT_THAT(refusal("'<f4'", "(1000000000000, 1000)"), HasSubstr("is truncated"));
  EXPECT_THAT(refusal("'<f4'", "(4611686018427387904, 4)"), HasSubstr("no usable data"));
  EXPECT_THAT(refusal("'<f4'", "(-1,)"), HasSubstr("its shape has '-1'"));
  const std::string whole = npy_of(DataType::kUint8, {3}, Bytes{1, 2, 3});
  for (std::size_t bytes = 6; bytes < whole.size(); ++bytes)
    EXPECT_THAT(refusal_of(folder.write("a.npy", whole.substr(0, bytes))), HasSubstr("truncated"));
  EXPECT_THAT(refusal_of(folder.write("a.npz", "PK\3\4")), HasSubstr("a.npz is truncated"));
  EXPECT_THAT(refusal_of(folder.write("a.npy", whole), {.transform = "flip"}), HasSubstr("takes images of bytes"));
}

TEST(Cifar, JoinsItsBatchesAndKeepsItsPlanes) {
  const Scratch folder;
  const std::string planes = std::string(1024, 'r') + std::string(1024, 'g') + std::string(1024, 'b');
  folder.write("data_batch_1.bin", "\3" + planes + "\x09" + planes);
  folder.write("data_batch_2.bin", "\1" + planes);
  folder.write("test_batch.bin", "\2" + planes);
  folder.write("batches.meta.txt", "airplane\n");
  EXPECT_THAT(all_labels(*open_dataset(folder.path())), ElementsAre(3, 9, 1));
  EXPECT_THAT(all_labels(*open_test_dataset(folder.path())), ElementsAre(2));
  EXPECT_EQ(bytes_of(read_sample(*open_dataset(folder.path()), 2).first), planes);
  EXPECT_EQ(
      bytes_of(read_sample(*open_dataset(folder.path(), {.transform = "center-crop:1x2,channels-last"}), 2).first),
      "rgbrgb");
  folder.write("data_batch_2.bin", planes);
  EXPECT_THAT(refusal_of(folder.path()), HasSubstr("data_batch_2.bin is truncated"));
  EXPECT_THAT(all_labels(*open_dataset(folder.write("hundred.bin", "\x13\x63" + planes))), ElementsAre(99));
}

TEST(Tokens, AreTheSameSequencesInEveryFormat) {
  const std::vector<std::uint16_t> narrow{5, 50256, 7, 300, 9, 10, 11, 12};
  const std::vector<std::int32_t> wide(narrow.begin(), narrow.end());
  const auto llmc = [](int magic, int version) {
    return bytes_of(std::vector{magic, version, 8}) + std::string(1012, '\0');
  };
  const Scratch folder;
  folder.write("nano.bin", bytes_of(narrow));
  folder.write("gpt2.bin", llmc(20240520, 1) + bytes_of(narrow));
  folder.write("llama.bin", llmc(20240801, 7) + bytes_of(wide));
  folder.write("row.npy", npy_of(DataType::kInt64, {8}, Integers(narrow.begin(), narrow.end())));
  folder.write("mega.bin", bytes_of(wide));
  folder.write("mega.idx", "MMIDIDX\0\0"s + bytes_of(Integers{1}) + "\4" + bytes_of(Integers{2, 3}) +
                               bytes_of(std::vector{3, 5}) + bytes_of(Integers{0, 12, 0, 1, 2}));
  for (const char* name : {"nano.bin", "gpt2.bin", "llama.bin", "row.npy", "mega", "mega.bin", "mega.idx"}) {
    const auto data = open_dataset(folder.path() / name, {.sequence_length = 3});
    ASSERT_EQ(data->size(), 2) << name;
    EXPECT_EQ(read_sample<std::int64_t>(*data, 0), std::pair(Integers{5, 50256, 7}, Integers{50256, 7, 300})) << name;
    EXPECT_EQ(read_sample<std::int64_t>(*data, 1), std::pair(Integers{300, 9, 10}, Integers{9, 10, 11})) << name;
  }
  EXPECT_THAT(problems_of(folder.path() / "nano.bin", {.sequence_length = 3, .vocabulary = 301}),
              ElementsAre(HasSubstr("has the token 50256, which is not in a vocabulary of 301")));
  EXPECT_THAT(refusal_of(folder.path() / "nano.bin", {.sequence_length = 8}), HasSubstr("8 tokens, too few"));
  EXPECT_THAT(refusal_of(folder.write("mega.bin", bytes_of(narrow))), HasSubstr("mega.bin: it is truncated"));
  EXPECT_THAT(refusal_of(folder.write("gpt2.bin", llmc(20240520, 1))), HasSubstr("8 tokens need 1040 bytes"));
}

TEST(Tokens, OfFourOrEightBytesAreNeverReadAsTwo) {
  const Scratch folder;
  for (const int token : {3, 119'546}) {
    const auto narrow = folder.write("a.bin", bytes_of(std::vector(40, token)));
    const auto wide = folder.write("b.bin", bytes_of(Integers(40, token)));
    EXPECT_THAT(refusal_of(narrow), HasSubstr("pass --token-bytes 4"));
    EXPECT_THAT(refusal_of(wide), HasSubstr("pass --token-bytes 8"));
    EXPECT_THAT(read_sample<std::int64_t>(*open_dataset(narrow, {.token_bytes = 4}), 0).first, Each(token));
    EXPECT_THAT(read_sample<std::int64_t>(*open_dataset(wide, {.token_bytes = 8}), 0).first, Each(token));
  }
}

/// Every target that is not padding, in order.
std::string targets_of(const Dataset& data) {
  std::string text;
  for (std::size_t index = 0; index < data.size(); ++index) {
    for (const std::int64_t target : read_sample<std::int64_t>(data, index).second) {
      if (target != kIgnoredTarget) text += static_cast<char>(target);
    }
  }
  return text;
}

TEST(Texts, OfAnyLengthAreEachTrainedOnOnceAndWhole) {
  Dice dice(5);
  for (int trial = 0; trial < 10; ++trial) {
    const Scratch folder;
    const std::size_t length = dice.between(8, 20);
    Members members;
    std::string lines;
    std::string expected;
    for (int number = 10; number < 30; ++number) {
      std::string text(dice.between(0, 30), ' ');
      for (char& letter : text) letter = static_cast<char>(dice.between('a', 'z'));
      expected += text.substr(text.empty() ? 0 : 1);
      const bool packed = dice.one_in(3);
      folder.write("files/" + std::to_string(number) + ".txt", text);
      members.emplace_back(std::to_string(number) + (packed ? ".txt.gz" : ".txt"), packed ? gzip(text) : text);
      lines += R"({"id": 1, "text": ")" + text + (dice.one_in(4) ? "\"}\r\n\r\n" : "\"}\n");
    }
    for (const fs::path& path :
         {folder.path() / "files", folder.write("a.tar", tar_of(members)), folder.write("a.jsonl", lines)})
      EXPECT_EQ(targets_of(*open_dataset(path, {.sequence_length = length})), expected) << path;
  }
}

TEST(Texts, InMoreFilesThanAreMappedAreAllRead) {
  const Scratch folder;
  std::string expected;
  for (int number = 10'000; number < 14'200; ++number) {
    folder.write(std::to_string(number) + ".txt", "-" + std::to_string(number));
    expected += std::to_string(number);
  }
  EXPECT_EQ(targets_of(*open_dataset(folder.path())), expected);
}

TEST(Texts, AreNeverTablesOrJsonByAccident) {
  const Scratch folder;
  const std::string line = R"({"id": 7, "body": "caf\u00e9"})" + "\n"s;
  EXPECT_THAT(refusal_of(folder.write("a.jsonl", line)),
              AllOf(HasSubstr("a.jsonl:1"), HasSubstr("--input (its keys: body, id)")));
  EXPECT_EQ(targets_of(*open_dataset(folder.path() / "a.jsonl", {.input = "body"})), "af\xc3\xa9");
  EXPECT_THAT(refusal_of(folder.write("a.jsonl", line + "{\n"), {.input = "body"}),
              HasSubstr("a.jsonl:2: it is not JSON"));
  EXPECT_THAT(refusal_of(folder.write("texts/a.txt", line).parent_path()), HasSubstr("it is JSON Lines"));
  EXPECT_THAT(refusal_of(folder.write("a.csv", "a,b\n")), HasSubstr("--format text"));
  EXPECT_EQ(targets_of(*open_dataset(folder.path() / "a.csv", {.format = "text"})), ",b\n");
}

TEST(Tokens, BeyondTheModelsVocabularyAreRefusedByTheLoader) {
  const Scratch folder;
  Device device = Device::cpu();
  for (const Integers& tokens : {Integers{9, 1, 1}, Integers{1, 1, 9}, Integers{1, kIgnoredTarget, 1}}) {
    const auto data = open_dataset(folder.write("a.bin", bytes_of(tokens)), {.token_bytes = 8});
    EXPECT_THAT(error_of<InputError>([&] { Loader(device, data, {.vocabulary = 9}).next(); }),
                AllOf(HasSubstr("a.bin has the token"), HasSubstr("--vocabulary")));
  }
}

TEST(Tokens, FindTheirVocabularyAndTheirTestSet) {
  const Scratch folder;
  folder.write("input.txt", "h\xc3\xa9llo");
  const auto text = open_dataset(folder.path());
  EXPECT_EQ(text->spec().classes, 256);
  EXPECT_THAT(read_sample<std::int64_t>(*text, 0).second, ElementsAre(0xc3, 0xa9, 'l', 'l', 'o'));
  folder.write("train.bin", bytes_of(std::vector<std::uint16_t>{1, 2, 3}));
  folder.write("val.bin", bytes_of(std::vector<std::uint16_t>{4, 5}));
  folder.write("meta.pkl", "\x80\4\x95________}\x94(\x8c\nvocab_size\x94KAu.");
  EXPECT_EQ(open_dataset(folder.path())->spec().classes, 65);
  EXPECT_THAT(all_labels(*open_test_dataset(folder.path())), ElementsAre(5));
  EXPECT_THAT(refusal_of(folder.write("wide.txt", "\xff\xfeh\0i\0"s)), HasSubstr("UTF-16"));
}

TEST(Synthetic, HasAnyShapeAndSoundLabels) {
  const auto images = open_dataset("synthetic:shape=3x5x4,type=float32,classes=7,samples=99");
  EXPECT_EQ(images->spec(), (SampleSpec{.input = {DataType::kFloat32, {3, 5, 4}}, .classes = 7}));
  EXPECT_EQ(images->size(), 99);
  EXPECT_THAT(data::check_dataset(*images), IsEmpty());
  EXPECT_NE(read_sample(*images, 0).first, read_sample(*images, 1).first);
  const auto [inputs, targets] = read_sample<std::int64_t>(*open_dataset("synthetic:tokens=3,classes=50257"), 4);
  EXPECT_THAT(targets, ElementsAre(inputs[1], inputs[2], testing::Lt(50257)));
  EXPECT_THAT(refusal_of("synthetic:colour=red"), HasSubstr("no setting 'colour=red'"));
  EXPECT_THAT(refusal_of("synthetic:shape=99999x99999"), HasSubstr("'99999' is not a whole number from 1 to"));
}

TEST_F(Corpus, RealArraysShardsAndTextAreRead) {
  std::vector<float> second(12);
  std::iota(second.begin(), second.end(), 12);
  for (const char* name : {"npy/f64-le-c.npy", "npy/f64-le-fortran.npy", "npy/f64-be-c.npy"}) {
    EXPECT_EQ(read_sample<float>(*open_dataset(corpus(name)), 1).first, second) << name;
  }
  EXPECT_THAT(read_sample<float>(*open_dataset(corpus("npy/f32-scalar-align16.npy")), 0).first, ElementsAre(42));
  const auto shard = open_dataset(corpus("tar/wds-gz-fields.tar"), {.sequence_length = 5});
  EXPECT_EQ(shard->size(), 3);
  EXPECT_THAT(read_sample<std::int64_t>(*shard, 1).first, ElementsAre('w', 'o', 'r', 'l', 'd'));
  EXPECT_EQ(open_dataset(corpus("text/tinyshakespeare.txt"), {.sequence_length = 1})->size(), 1'115'393);
  EXPECT_THAT(problems_of(corpus("jpeg")), ElementsAre(HasSubstr("truncated.jpg: it is a truncated JPEG")));
  EXPECT_THAT(problems_of(corpus("png")), IsEmpty());
}

TEST(DataCommands, CheckListsEveryProblemAndDumpWritesWhatAModelSees) {
  const Scratch folder;
  const fs::path data = folder.path() / "data";
  const fs::path out = folder.path() / "out";
  put_file(folder, "data/a/1.png", flat_image(51));
  put_file(folder, "data/b/1.png", flat_image(102, 5, 3));
  const Words dump =
      ringside() + Words{"data", "dump", "--transform", "resize:1x2,grey,fp32", data, "--out", out, "--json"};
  EXPECT_EQ(run_command(dump).json()["samples"], 2);
  EXPECT_THAT(read_sample<float>(*open_dataset(out), 1),
              testing::Pair(ElementsAre(testing::FloatEq(0.4F), testing::FloatEq(0.4F)), ElementsAre(1)));
  EXPECT_THAT(read_sample(*open_dataset(out / "contact-sheet.png", {.transform = "grey"}), 0).first,
              ElementsAre(51, 51, 255, 255, 102, 102));
  EXPECT_THAT(run_command(ringside() + Words{"data", "dump", out, "--out", out}).err,
              HasSubstr("would overwrite the data"));
  EXPECT_THAT(run_command(ringside() + Words{"data", "check", data, "--json"}).json()["bad"], IsEmpty());

  put_file(folder, "data/a/\x1b[2J\xff.jpg", "");
  put_file(folder, "data/b/2.jpg", "<html>");
  const Result checked = run_command(ringside() + Words{"data", "check", "--json", data});
  EXPECT_EQ(checked.status, 1);
  const auto bad = nlohmann::json::parse(checked.out)["bad"];
  ASSERT_EQ(bad.size(), 2);
  EXPECT_THAT(bad[0]["problem"].get<std::string>(), HasSubstr("a/?[2J?.jpg: it is empty"));
  EXPECT_EQ(bad[1]["file"], (data / "b/2.jpg").string());
  EXPECT_EQ(run_command(dump).status, 2);
  EXPECT_EQ(open_dataset(out)->size(), 2) << "a failed dump leaves the earlier one";
  EXPECT_EQ(run_command(dump + Words{"--skip-damaged", "2"}).json()["bad"].size(), 2);
  for (const Words& wrong : {Words{"data"}, Words{"data", "check"}, Words{"data", "check", "/no/such"},
                             Words{"data", "dump", data}, Words{"bench", "loader"}}) {
    EXPECT_EQ(run_command(ringside() + wrong).status, 2);
  }
}

TEST(DataCommands, BenchCountsEachSampleOnceAnEpochOnAnyRanks) {
  for (const Words& launcher : {Words{}, mpirun(2)}) {
    const auto result = run_command(launcher + ringside() +
                                    Words{"bench", "loader", "--data", "synthetic:samples=21", "--transform",
                                          "cifar-train", "--batch", "4", "--workers", "2", "--epochs", "3", "--json"})
                            .json();
    EXPECT_EQ(result["samples"], 63);
    EXPECT_GT(result["samples_per_second"], 0);
    EXPECT_EQ(result["ranks"][0]["epochs"].size(), 3);
  }
}

}  // namespace
}  // namespace ringside::test
