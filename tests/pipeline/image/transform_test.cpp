#include <hwy/targets.h>

#include <cmath>
#include <set>

#include "pipeline/builtin_dataset.hpp"
#include "pipeline/image/codecs.hpp"
#include "pipeline/image/renderer.hpp"
#include "tests/pipeline/image/pictures.hpp"

namespace ringside::test {
namespace {

using nlohmann::json;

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

}  // namespace
}  // namespace ringside::test
