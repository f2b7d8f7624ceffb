#include <hwy/targets.h>
#include <zlib.h>

#include <cmath>
#include <set>

#include "pipeline/builtin_dataset.hpp"
#include "pipeline/image/codecs.hpp"
#include "pipeline/image/renderer.hpp"
#include "tests/pipeline/samples.hpp"
#include "tests/support/commands.hpp"
#include "tests/support/corpus.hpp"

namespace ringside::test {
namespace {

using nlohmann::json;

const json& oracle() {
  static const json recorded = json::parse(read_file(source("tests/oracles/data_files.json")));
  return recorded;
}

std::string pixels_of(const pipeline::Picture& picture) {
  std::string bytes;
  for (int y = 0; y < picture.height; ++y) bytes.append(reinterpret_cast<char*>(picture.row(y)), picture.row_bytes());
  return bytes;
}

std::string decoded(const std::string& file) {
  pipeline::JpegDecoder jpeg;
  pipeline::Canvas canvas;
  return pixels_of(pipeline::decode_image(file, jpeg, canvas));
}

int largest_gap(const std::string& a, const std::string& b) {
  int gap = a.size() == b.size() ? 0 : 256;
  for (std::size_t i = 0; i < a.size() && i < b.size(); ++i)
    gap = std::max(gap, std::abs(std::uint8_t(a[i]) - std::uint8_t(b[i])));
  return gap;
}

std::shared_ptr<const Dataset> one_image(const Scratch& folder, const std::string& file,
                                         const DatasetOptions& options) {
  put_file(folder, "class/misnamed.jpg", file);
  return open_dataset(folder.path(), options);
}

void expect_exact_crops(const std::string& file) {
  pipeline::JpegDecoder jpeg;
  pipeline::Canvas whole_canvas;
  pipeline::Canvas canvas;
  const pipeline::Picture whole = pipeline::decode_image(file, jpeg, whole_canvas);
  Dice dice(1);
  for (int trial = 0; trial < 300; ++trial) {
    pipeline::Rect part{dice.between(0, whole.width - 1), dice.between(0, whole.height - 1)};
    part.width = dice.between(1, whole.width - part.left);
    part.height = dice.between(1, whole.height - part.top);
    jpeg.open(file);
    ASSERT_EQ(largest_gap(pixels_of(jpeg.decode(part, 1, false, canvas)), pixels_of(whole.part(part))), 0)
        << part.left << " " << part.top << " " << part.width << " " << part.height;
  }
}

TEST(Codecs, GivePillowsPixels) {
  for (const auto& [name, image] : oracle()["images"].items()) {
    EXPECT_EQ(largest_gap(decoded(from_hex(image["file"])), from_hex(image["rgb"])), 0) << name;
  }
}

TEST(Codecs, RefuseATiffWhoseRangeIsUnknown) {
  for (const auto& file : oracle()["deep tiffs"])
    EXPECT_THAT(error_of<InputError>([&] { decoded(from_hex(file)); }), HasSubstr("over 16 bits"));
}

TEST(Codecs, NeverMakeUpPixelsForAFileThatIsCutShort) {
  for (const auto& [name, image] : oracle()["images"].items()) {
    const std::string file = from_hex(image["file"]);
    // As text, a file may end with its last number, as Pillow allows. A cut inside that number cannot be seen.
    const std::size_t last_number = file.find_last_of(" \n", file.find_last_not_of(" \n")) + 1;
    const bool is_text = name.ends_with("as text");
    if (is_text) {
      EXPECT_EQ(decoded(file.substr(0, file.find_last_not_of(" \n") + 1)), decoded(file));
    }
    for (std::size_t bytes = 0; bytes < (is_text ? last_number + 1 : file.size()); ++bytes) {
      std::string pixels = decoded(file);
      error_of<InputError>([&] { pixels = decoded(file.substr(0, bytes)); });
      ASSERT_EQ(pixels, decoded(file)) << name << " at " << bytes;
    }
    if (name == "gif of two frames") continue;  // Its first frame is whole.
    EXPECT_THAT(error_of<InputError>([&] { decoded(file.substr(0, file.size() - 20)); }), HasSubstr("truncated"))
        << name;
  }
}

TEST(Codecs, RefuseAbsurdSizesAndOtherFormats) {
  const auto refusal = [](const char* name, const std::string& mark, std::size_t after, const std::string& size) {
    std::string file = from_hex(oracle()["images"][name]["file"]);
    file.replace(file.find(mark) + after, size.size(), size);
    if (mark == "IHDR")
      file.replace(29, 4, bytes_of(std::vector{__builtin_bswap32(crc32(0, reinterpret_cast<Bytef*>(&file[12]), 17))}));
    return error_of<InputError>([&] { decoded(file); });
  };
  EXPECT_THAT(refusal("jpeg 444", "\xff\xc0", 5, "\xf0\1\xf0\1"), HasSubstr("61441 x 61441 pixels is too large"));
  EXPECT_THAT(refusal("jpeg 444", "\xff\xc0", 5, "\x20\1\x20\1"), HasSubstr("cannot hold 8193 x 8193"));
  EXPECT_THAT(refusal("png rgba", "IHDR", 4, "\1\1\1\1\1\1\1\1"), HasSubstr("too large"));
  EXPECT_THAT(refusal("png rgba", "IHDR", 4, {0, 0, 32, 0, 0, 0, 32, 0}), HasSubstr("cannot hold 8192 x 8192"));
  EXPECT_THAT(refusal("bmp 24", "BM", 18, {0, 32, 0, 0, 0, 32, 0, 0}), HasSubstr("Insufficient image data"));
  EXPECT_THAT(error_of<InputError>([] { decoded("    ftypheic"); }), HasSubstr("a HEIF or AVIF image"));
  EXPECT_THAT(error_of<InputError>([] { decoded("<html>"); }), HasSubstr("starts with '<html>'"));
}

TEST(Codecs, ACropOfAJpegHasTheWholeImagesPixels) {
  expect_exact_crops(from_hex(oracle()["transforms"]["file"]));
  for (const char* name : {"jpeg 444", "jpeg progressive", "jpeg grey", "jpeg cmyk"})
    expect_exact_crops(from_hex(oracle()["images"][name]["file"]));
}

TEST_F(Corpus, RealImagesDecodeAndCropExactly) {
  for (const char* name : {"baseline-420", "progressive-420", "subsampling-410", "grey-2x2", "cmyk", "arithmetic"}) {
    SCOPED_TRACE(name);
    expect_exact_crops(read_file(corpus("jpeg") / (std::string(name) + ".jpg")));
  }
  EXPECT_EQ(decoded(read_file(corpus("jpeg/baseline-420.jpg"))),
            decoded(read_file(corpus("jpeg/progressive-420.jpg"))));
  const std::string deep = decoded(read_file(corpus("png/grey-16bit.png")));
  EXPECT_GT(std::set(deep.begin(), deep.end()).size(), 100) << "16 bits are scaled, and not clipped";
}

TEST(Images, ATruncatedJpegFailsWhereverTheCropFalls) {
  const Scratch folder;
  const std::string file = from_hex(oracle()["transforms"]["file"]);
  const auto data = one_image(folder, file.substr(0, file.size() - 40), {.transform = "random-crop:4"});
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    EXPECT_THAT(error_of<InputError>([&] { read_sample(*data, 0, seed); }),
                HasSubstr("misnamed.jpg: it is a truncated JPEG"));
  }
}

TEST(Images, AreTurnedOnlyOnRequest) {
  const Scratch folder;
  for (const json& image : oracle()["orientations"]) {
    for (const bool apply : {false, true}) {
      const auto data = one_image(folder, from_hex(image["file"]), {.transform = "channels-last", .apply_exif = apply});
      EXPECT_EQ(bytes_of(read_sample(*data, 0).first), from_hex(image[apply ? "turned" : "stored"]));
    }
  }
}

TEST(Transforms, MatchTorchvision) {
  const Scratch folder;
  for (const auto& [text, result] : oracle()["transforms"]["results"].items()) {
    const auto data =
        one_image(folder, from_hex(oracle()["transforms"]["file"]), {.transform = text + ",channels-last"});
    ASSERT_EQ(data->spec().input.shape, result["shape"].get<Shape>()) << text;
    const Bytes pixels = read_sample(*data, 0).first;
    std::string some;
    for (std::size_t at = 0; at < pixels.size(); at += result["stride"].get<std::size_t>())
      some += static_cast<char>(pixels[at]);
    EXPECT_LE(largest_gap(some, from_hex(result["bytes"])), 1) << text;
  }
}

TEST(Transforms, FastDecodingIsCloseButNotExact) {
  const Scratch folder;
  const std::string file = from_hex(oracle()["transforms"]["file"]);
  const Bytes exact = read_sample(*one_image(folder, file, {.transform = "resize:24"}), 0).first;
  const Bytes fast = read_sample(*one_image(folder, file, {.transform = "resize:24,fast-decode"}), 0).first;
  ASSERT_EQ(fast.size(), exact.size());
  double total = 0;
  for (std::size_t i = 0; i < exact.size(); ++i) total += std::abs(fast[i] - exact[i]);
  EXPECT_THAT(total / static_cast<double>(exact.size()), AllOf(testing::Gt(0), testing::Lt(25)));
}

TEST(Transforms, RandomResizedCropsAreSpreadAsTorchvisionsAre) {
  const pipeline::Transform transform = pipeline::parse_transform("imagenet-train");
  for (const json& expected : oracle()["crops"]) {
    constexpr int kDraws = 40'000;
    const pipeline::Size image{expected["width"], expected["height"]};
    std::vector<double> means(4);
    std::vector<pipeline::RenderPass> passes;
    int flips = 0;
    for (int seed = 0; seed < kDraws; ++seed) {
      pipeline::plan_passes(transform.steps, image, seed, passes);
      ASSERT_EQ(passes.size(), 1);
      const pipeline::Rect crop = passes[0].source;
      ASSERT_TRUE(crop.left >= 0 && crop.top >= 0 && crop.right() <= image.width && crop.bottom() <= image.height);
      for (int i = 0; i < 4; ++i)
        means[i] += std::array{crop.left, crop.top, crop.width, crop.height}[i] / double{kDraws};
      flips += passes[0].mirrored ? 1 : 0;
    }
    EXPECT_THAT(means, testing::Pointwise(testing::DoubleNear(2.5), expected["means"].get<std::vector<double>>()));
    EXPECT_NEAR(flips, kDraws / 2.0, 400);
  }
}

/// The filter as it is defined, in floating point.
double filtered(const pipeline::Picture& in, pipeline::Size to, int x, int y, int channel) {
  const auto weight = [](int input, int output, double scale) {
    return std::max(0.0, 1 - std::abs(input + 0.5 - (output + 0.5) * scale) / std::max(scale, 1.0));
  };
  double sum = 0;
  double total = 0;
  for (int row = 0; row < in.height; ++row) {
    const double down = weight(row, y, 1.0 * in.height / to.height);
    for (int column = 0; down > 0 && column < in.width; ++column) {
      const double share = down * weight(column, x, 1.0 * in.width / to.width);
      sum += share * in.at(column, row)[channel];
      total += share;
    }
  }
  return sum / total;
}

pipeline::Picture noise(Dice& dice, pipeline::Size size, int channels, pipeline::Canvas& canvas) {
  const pipeline::Picture picture = canvas.make(size, channels);
  std::generate_n(picture.data, picture.stride * size.height, [&] { return dice.between(0, 255); });
  return picture;
}

pipeline::Picture rendered(const pipeline::Picture& in, const std::string& text, pipeline::Canvas& canvas,
                           std::uint64_t seed = 0) {
  pipeline::Renderer renderer;
  const pipeline::Picture out =
      canvas.make(renderer.plan(pipeline::parse_transform(text), in.size(), seed), in.channels);
  renderer.render(in.part(renderer.needed()), out);
  return out;
}

TEST(Transforms, ResizingFollowsTheDefinitionAndGivesTheSameBitsOnEveryInstructionSet) {
  Dice dice(2);
  for (int trial = 0; trial < 150; ++trial) {
    std::array<pipeline::Canvas, 2> canvases;
    const pipeline::Picture in =
        noise(dice, {dice.between(1, 70), dice.between(1, 40)}, dice.between(1, 4), canvases[0]);
    const pipeline::Size to{dice.between(1, 50), dice.between(1, 20)};
    const std::string text = "resize:" + std::to_string(to.height) + "x" + std::to_string(to.width);
    const pipeline::Picture out = rendered(in, text, canvases[1]);
    for (int i = 0; i < to.width * to.height * in.channels; ++i) {
      ASSERT_NEAR(out.data[i],
                  filtered(in, to, i / in.channels % to.width, i / in.channels / to.width, i % in.channels), 1.05)
          << trial;
    }
    const std::string best = pixels_of(out);
    for (const auto target : hwy::SupportedAndGeneratedTargets()) {
      hwy::SetSupportedTargetsForTest(target);
      EXPECT_EQ(pixels_of(rendered(in, text, canvases[1])), best) << hwy::TargetName(target);
    }
    hwy::SetSupportedTargetsForTest(0);
  }
}

// tests/recipes compares it with Pillow.
TEST(Transforms, BicubicResizingKeepsFlatAreasAndGivesTheSameBitsOnEveryInstructionSet) {
  Dice dice(4);
  for (int trial = 0; trial < 150; ++trial) {
    std::array<pipeline::Canvas, 2> canvases;
    const pipeline::Picture in =
        noise(dice, {dice.between(1, 90), dice.between(1, 60)}, dice.between(1, 4), canvases[0]);
    const std::string text =
        "bicubic,flip,resize:" + std::to_string(dice.between(1, 30)) + "x" + std::to_string(dice.between(1, 70));
    const std::string best = pixels_of(rendered(in, text, canvases[1], trial));
    for (const auto target : hwy::SupportedAndGeneratedTargets()) {
      hwy::SetSupportedTargetsForTest(target);
      EXPECT_EQ(pixels_of(rendered(in, text, canvases[1], trial)), best) << hwy::TargetName(target);
    }
    hwy::SetSupportedTargetsForTest(0);
    const auto level = static_cast<char>(dice.one_in(2) ? 255 : dice.between(0, 255));
    std::memset(in.data, level, in.stride * in.height);
    ASSERT_THAT(pixels_of(rendered(in, text, canvases[1])), Each(level)) << text;
  }
}

TEST(Transforms, TheirTextGivesThemBack) {
  for (const char* text : {"", "imagenet-train,bf16", "cifar-train,grey", "resize:3x5,flip:1,center-crop:2x4,bicubic",
                           "random-resized-crop:7x9:0.3:0.9,channels-last,fast-decode,rgb,fp32", "resize:8x8"}) {
    const pipeline::Transform transform = pipeline::parse_transform(text);
    EXPECT_EQ(pipeline::parse_transform(transform.text()).canonical(), transform.canonical()) << text;
  }
  EXPECT_NE(pipeline::parse_transform("resize:8,bicubic").canonical(),
            pipeline::parse_transform("resize:8").canonical());
}

TEST(Transforms, StepsInOneSweepGiveWhatTheyGiveOneByOne) {
  Dice dice(3);
  for (int trial = 0; trial < 500; ++trial) {
    std::array<pipeline::Canvas, 6> canvases;
    const pipeline::Picture in = noise(dice, {dice.between(1, 30), dice.between(1, 30)}, 3, canvases[5]);
    pipeline::Picture stepwise = in;
    std::string chain = "none";
    for (int i = 0; i < 4; ++i) {
      const std::string size = std::to_string(dice.between(1, 30)) + "x" + std::to_string(dice.between(1, 30));
      const std::string step =
          std::array<std::string, 3>{"flip:1", "resize:" + size, "center-crop:" + size}[dice.between(0, 2)];
      stepwise = rendered(stepwise, step, canvases[i]);
      chain += "," + step;
    }
    // A flip may move past a resize, whose rounding is not quite symmetric.
    ASSERT_LE(largest_gap(pixels_of(rendered(in, chain, canvases[4])), pixels_of(stepwise)), 1) << chain;
  }
}

TEST(Transforms, APaddedCropTakesEveryOffsetOfAnArray) {
  const Scratch folder;
  folder.write("train-images", idx_file({1, 2, 2}, "\1\2\3\4"));
  folder.write("train-labels", idx_file({1}, "\1"));
  const auto data = open_dataset(folder.path(), {.transform = "random-crop:2:1"});
  EXPECT_EQ(data->spec().input.shape, (Shape{1, 2, 2}));
  std::set<Bytes> seen;
  for (std::uint64_t seed = 0; seed < 200; ++seed) seen.insert(read_sample(*data, 0, seed).first);
  EXPECT_EQ(seen, (std::set<Bytes>{{0, 0, 0, 1},
                                   {0, 0, 1, 2},
                                   {0, 0, 2, 0},
                                   {0, 1, 0, 3},
                                   {1, 2, 3, 4},
                                   {2, 0, 4, 0},
                                   {0, 3, 0, 0},
                                   {3, 4, 0, 0},
                                   {4, 0, 0, 0}}));
  EXPECT_EQ(pipeline::delivered_spec(*open_dataset(folder.path(), {.transform = "imagenet-eval"})).input,
            (TensorSpec{DataType::kFloat32, {3, 224, 224}}));
  EXPECT_THAT(refusal_of(folder.path(), {.transform = "random-crop:5:1"}), HasSubstr("does not fit in 2 x 2"));
  EXPECT_THAT(refusal_of(folder.path(), {.transform = "normalize:0/0:1/1"}), HasSubstr("normalises 2 channels"));
}

TEST(Transforms, AStepOfTheUsersRunsInItsPlaceAndNotOnTheTestSet) {
  const Scratch folder;
  put_file(folder, "train/a/1.png", flat_image(10));
  put_file(folder, "val/a/1.png", flat_image(10));
  const auto brighten = [](const Image& image, std::uint64_t) {
    for (std::uint8_t& value : image.pixels) value += 5;
  };
  const DatasetOptions options{.transform = "grey,brighten,center-crop:1x4", .steps = {{"brighten", brighten}}};
  EXPECT_THAT(read_sample(*open_dataset(folder.path(), options), 0).first, ElementsAre(0, 15, 15, 0));
  EXPECT_THAT(read_sample(*open_test_dataset(folder.path(), options), 0).first, ElementsAre(0, 10, 10, 0));
}

TEST(Transforms, AreReadLooselyAndRefusedPrecisely) {
  EXPECT_EQ(pipeline::parse_transform("imagenet-train,bf16").for_evaluation().canonical(),
            pipeline::parse_transform(" Resize=256, centre_crop:224x224 ,bfloat16,normalise").canonical());
  EXPECT_NE(pipeline::parse_transform("imagenet-eval").canonical(),
            pipeline::parse_transform("imagenet-eval,bf16").canonical());
  for (const auto& [text, fault] :
       std::vector<std::pair<std::string, std::string>>{{"imagenet", "no such step; the presets are imagenet-train"},
                                                        {"flip,", "no such step"},
                                                        {"resize", "its form is resize:"},
                                                        {"resize:0", "'0' is not a number of pixels"},
                                                        {"resize:99999", "from 1 to 8192"},
                                                        {"flip:nan", "not a usable number"},
                                                        {"normalize:0:0", "above 0"},
                                                        {"normalize:0/0:1", "as many deviations"},
                                                        {"imagenet-eval,flip", "'flip': it must come before normalize"},
                                                        {"random-resized-crop:8:0.9:0.1", "in order"}}) {
    EXPECT_THAT(error_of<InputError>([&given = text] { pipeline::parse_transform(given); }), HasSubstr(fault));
  }
}

TEST(ImageFolders, HaveTorchvisionsOrderAndLabels) {
  const Scratch folder;
  for (const json& name : oracle()["folder"]["files"]) put_file(folder, name, flat_image(1));
  for (const char* name : {".ipynb_checkpoints/a.png", "2/._z.webp", "__MACOSX/2/._z.webp", "labels.txt"})
    put_file(folder, name, "junk");
  const auto data = open_dataset(folder.path());
  json samples;
  for (std::size_t index = 0; index < data->size(); ++index) {
    samples.push_back(
        {data->name(index).substr(folder.path().native().size() + 1), read_sample(*data, index).second[0]});
  }
  EXPECT_EQ(samples, oracle()["folder"]["samples"]);
  EXPECT_EQ(data->spec(), (SampleSpec{.input = {DataType::kUint8, {3, 2, 2}}, .classes = 4}));
  EXPECT_THAT(data->warnings(), ElementsAre(HasSubstr("left out hidden files or folders: 3"),
                                            HasSubstr("left out files of other kinds: 1")));
}

TEST(Arrays, AreReadFromNumPysArchives) {
  const Scratch folder;
  const auto archive = [&](const char* kind) { return folder.write("set.npz", from_hex(oracle()["archives"][kind])); };
  for (const char* kind : {"plain", "compressed"}) {
    for (const auto& path : {archive(kind), folder.path()}) {
      EXPECT_THAT(all_labels(*open_dataset(path)), ElementsAre(0, 1, 2, 0, 1, 2));
      EXPECT_THAT(read_sample(*open_dataset(path), 5).first, ElementsAre(20, 21, 22, 23));
      EXPECT_THAT(all_labels(*open_test_dataset(path)), ElementsAre(0, 1));
    }
  }
  EXPECT_THAT(refusal_of(archive("unnamed")),
              AllOf(HasSubstr("arr_0.npy, arr_1.npy"), HasSubstr("--input and --target")));
  EXPECT_THAT(all_labels(*open_dataset(archive("unnamed"), {.input = "arr_0", .target = "arr_1"})),
              ElementsAre(0, 1, 2, 0, 1, 2));
  const Scratch apart;
  apart.write("train-imgs.npz", from_hex(oracle()["archives"]["only x"]));
  apart.write("train-labels.npz", from_hex(oracle()["archives"]["only y"]));
  EXPECT_THAT(all_labels(*open_dataset(apart.path())), ElementsAre(0, 1, 2, 0, 1, 2));
  std::string damaged = from_hex(oracle()["archives"]["plain"]);
  damaged[damaged.find("\x14\x15\x16")] = 0;
  EXPECT_THAT(refusal_of(folder.write("set.npz", damaged)), HasSubstr("x_train.npy in "));
}

TEST(Arrays, HaveNumPysValues) {
  const Scratch folder;
  for (const json& array : oracle()["arrays"]) {
    const auto data = open_dataset(folder.write("any name", from_hex(array["file"])));
    Shape shape = data->spec().input.shape;
    shape.insert(shape.begin(), data->size());
    ASSERT_EQ(shape, array["shape"].get<Shape>());
    std::vector<float> values;
    const auto append = [&](const auto& more) { values.insert(values.end(), more.begin(), more.end()); };
    for (std::size_t index = 0; index < data->size(); ++index) {
      if (data->spec().input.type == DataType::kUint8) append(read_sample(*data, index).first);
      if (data->spec().input.type == DataType::kInt64) append(read_sample<std::int64_t>(*data, index).first);
      if (data->spec().input.type == DataType::kFloat32) append(read_sample<float>(*data, index).first);
    }
    EXPECT_EQ(values, array["values"].get<std::vector<float>>());
  }
}

}  // namespace
}  // namespace ringside::test
