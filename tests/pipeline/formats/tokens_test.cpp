#include <ringside/loader.hpp>

#include "tests/pipeline/samples.hpp"

namespace ringside::test {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;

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

}  // namespace
}  // namespace ringside::test
