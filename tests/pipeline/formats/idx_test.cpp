#include <ringside/dataset.hpp>

#include "tests/support/checks.hpp"
#include "tests/support/files.hpp"

namespace ringside::test {
namespace {

using namespace std::string_literals;

std::string images() { return idx_file({3, 1, 2}, "abcdef"); }
std::string labels() { return idx_file({3}, "\4\0\1"s); }

template <class Value>
std::pair<std::vector<Value>, std::int64_t> sample_of(const Dataset& data, std::size_t index) {
  std::pair<std::vector<Value>, std::int64_t> sample{std::vector<Value>(data.spec().input.elements()), -1};
  data.read(index,
            {std::as_writable_bytes(std::span(sample.first)), std::as_writable_bytes(std::span(&sample.second, 1))});
  return sample;
}

std::string refusal(const std::string& images_file, const std::string& labels_file) {
  const Scratch folder;
  folder.write("train-images", images_file);
  folder.write("train-labels", labels_file);
  return error_of<InputError>([&] { open_dataset(folder.path()); });
}

TEST(Idx, ReadsPlainAndGzippedFilesAlikeWhateverTheirNamesSay) {
  for (const std::string& stored : {images(), gzip(images()), gzip(images().substr(0, 7)) + gzip(images().substr(7))}) {
    const Scratch folder;
    const auto file = folder.write("train-images.idx3-ubyte.gz", stored);
    folder.write("TRAIN-labels-idx1-ubyte", gzip(labels()));
    folder.write("._train-images-idx3-ubyte", "junk");
    for (const auto& path : {folder.path(), folder.path() / "train", file}) {
      const auto data = open_dataset(path);
      EXPECT_EQ(data->size(), 3);
      EXPECT_EQ(data->spec(), (SampleSpec{.input = {DataType::kUint8, {1, 2}}, .classes = 5}));
      EXPECT_EQ(sample_of<char>(*data, 2), std::pair(std::vector{'e', 'f'}, std::int64_t{1}));
    }
  }
}

TEST(Idx, ReadsBigEndianNumbers) {
  const Scratch folder;
  folder.write("a-images", idx_file({1, 2}, "\x3f\xc0\0\0\xc0\0\0\0"s, 0x0d));
  folder.write("a-labels", idx_file({1}, "\0\0\1\2"s, 0x0c));
  folder.write("b-images", idx_file({1, 2}, "\xff\xfe\1\0"s, 0x0b));
  folder.write("b-labels", idx_file({1}, "\1"));
  EXPECT_EQ(sample_of<float>(*open_dataset(folder.path() / "a"), 0),
            std::pair(std::vector{1.5F, -2.0F}, std::int64_t{258}));
  EXPECT_THAT(sample_of<float>(*open_dataset(folder.path() / "b"), 0).first, ElementsAre(-2, 256));
  EXPECT_THAT(error_of<InputError>([&] { open_dataset(folder.path()); }),
              HasSubstr("(a-images, b-images): name one as --data"));
}

TEST(Idx, FindsTheTestSetOrSaysWhatIsMissing) {
  const Scratch folder;
  EXPECT_THAT(error_of<InputError>([&] { open_dataset(folder.path()); }), HasSubstr("holds no data set"));
  EXPECT_THAT(error_of<InputError>([&] { open_dataset(folder.path() / "x/y"); }), HasSubstr("No such file"));
  folder.write("train-images-idx3-ubyte", images());
  EXPECT_THAT(error_of<InputError>([&] { open_dataset(folder.path()); }), HasSubstr("no labels file"));
  folder.write("train-labels-idx1-ubyte", labels());
  EXPECT_EQ(open_test_dataset(folder.path()), nullptr);
  folder.write("t10k-labels-idx1-ubyte", idx_file({1}, "\1"));
  EXPECT_THAT(error_of<InputError>([&] { open_test_dataset(folder.path()); }), HasSubstr("no images file"));
  folder.write("t10k-images-idx3-ubyte", idx_file({1, 1, 2}, "xy"));
  EXPECT_EQ(open_test_dataset(folder.path())->size(), 1);
  EXPECT_NE(open_test_dataset(folder.path())->fingerprint(), open_dataset(folder.path())->fingerprint());
}

TEST(Idx, RefusesAFileThatIsCutAnywhere) {
  for (const std::string& whole : {images(), gzip(images())}) {
    for (std::size_t bytes = 0; bytes < whole.size(); ++bytes) {
      EXPECT_THAT(refusal(whole.substr(0, bytes), labels()), HasSubstr("train-images is truncated")) << bytes;
    }
  }
}

TEST(Idx, NamesTheFaultInABadFile) {
  std::string damaged = gzip(images());
  damaged[damaged.size() - 6] ^= 1;
  EXPECT_THAT(refusal(damaged, labels()), HasSubstr("train-images is damaged"));
  EXPECT_THAT(refusal("<html>", labels()), HasSubstr("not an IDX file"));
  EXPECT_THAT(refusal(images() + "x", labels()), HasSubstr("does not match its header"));
  EXPECT_THAT(refusal(gzip(images() + "x"), labels()), HasSubstr("does not match its header"));
  EXPECT_THAT(refusal(images(), idx_file({2}, "\1\1")), AllOf(HasSubstr("3 samples"), HasSubstr("2 labels")));
  EXPECT_THAT(refusal(labels(), images()), HasSubstr("does not hold labels"));
  EXPECT_THAT(refusal(images(), idx_file({3}, "\1\xff\1", 0x09)), HasSubstr("sample 1 has the negative label -1"));
  EXPECT_THAT(refusal(idx_file({0, 2}, ""), labels()), HasSubstr("no usable data"));
}

TEST(Idx, RefusesAnAbsurdHeaderWithoutAllocating) {
  EXPECT_THAT(refusal(gzip(idx_file({4'000'000'000, 1'000'000}, "x")), labels()), HasSubstr("cannot hold that many"));
  EXPECT_THAT(refusal(idx_file({~0U, ~0U, ~0U}, "x"), labels()), HasSubstr("no usable data"));
}

}  // namespace
}  // namespace ringside::test
