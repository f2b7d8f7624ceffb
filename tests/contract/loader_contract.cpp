#include <numeric>

#include <ringside/loader.hpp>

#include "platform/base/json.hpp"
#include "platform/device/kernels/combine.hpp"
#include "runtime/train/facts.hpp"
#include "tests/contract/contract.hpp"

namespace ringside::test {
namespace {

constexpr std::size_t kPixels = 9 * 35;

int byte_at(std::size_t image, std::size_t channel, std::size_t pixel) {
  return static_cast<int>((image * 31 + channel * 67 + pixel * 7) % 256);
}

/// Images in planes, each labelled with its index.
class Patterned final : public Dataset {
 public:
  explicit Patterned(std::size_t channels, std::size_t height = 9, std::size_t width = 35)
      : channels_(channels), height_(height), width_(width) {}

  [[nodiscard]] std::size_t size() const override { return 11; }
  [[nodiscard]] SampleSpec spec() const override {
    return {.input = {DataType::kUint8, {channels_, height_, width_}}, .classes = 11};
  }
  void read(std::size_t index, const Sample& sample) const override {
    for (std::size_t at = 0; at < sample.input.size(); ++at)
      sample.input[at] = std::byte(byte_at(index, at / (height_ * width_), at % (height_ * width_)));
    std::memcpy(sample.target.data(), &index, sizeof index);
  }

 private:
  std::size_t channels_;
  std::size_t height_;
  std::size_t width_;
};

std::vector<float> values_of(const Batch& batch, const TensorSpec& spec) {
  const std::size_t count = batch.size * spec.elements();
  if (spec.type == DataType::kFloat32) return get(device(), static_cast<const float*>(batch.inputs), count);
  std::vector<float> values;
  for (const auto bits : get(device(), static_cast<const std::uint16_t*>(batch.inputs), count))
    values.push_back(base::Bfloat16::load(bits));
  return values;
}

std::string normalizing(std::size_t channels) {
  return "normalize:" + std::string("0.1/0.2/0.3/0.4", 4 * channels - 1) + ":" +
         std::string("0.5/0.6/0.7/0.8", 4 * channels - 1);
}

double normalized_at(std::size_t image, std::size_t channel, std::size_t pixel) {
  const double tenths = 0.1 * static_cast<double>(channel);
  return (byte_at(image, channel, pixel) / 255.0 - 0.1 - tenths) / (0.5 + tenths);
}

/// With `by_layout`, the transform asks for the opposite type and order.
void expect_normalized(std::size_t channels, bool narrow, bool last, bool by_layout) {
  const std::string transform =
      normalizing(channels) + (narrow != by_layout ? ",bf16" : "") + (last != by_layout ? ",channels-last" : "");
  SCOPED_TRACE(transform);
  LoaderOptions options{.global_batch = 4, .depth = 2};
  if (by_layout) options.layout = {.type = narrow ? DataType::kBfloat16 : DataType::kFloat32, .channels_last = last};
  Loader loader(device(), transform_images(std::make_shared<Patterned>(channels), {.transform = transform}), options);
  ASSERT_EQ(loader.spec().input,
            (TensorSpec{narrow ? DataType::kBfloat16 : DataType::kFloat32,
                        last ? std::vector<std::size_t>{9, 35, channels} : std::vector<std::size_t>{channels, 9, 35}}));
  EXPECT_EQ(loader.spec().channels_last, last);
  for (const Batch& batch : loader) {
    const auto labels = get(device(), static_cast<const std::int64_t*>(batch.targets), batch.size);
    const std::vector<float> values = values_of(batch, loader.spec().input);
    for (std::size_t at = 0; at < values.size(); ++at) {
      const std::size_t channel = last ? at % channels : at / kPixels % channels;
      const std::size_t pixel = (last ? at / channels : at) % kPixels;
      ASSERT_NEAR(values[at], normalized_at(labels[at / kPixels / channels], channel, pixel), narrow ? 4e-3 : 1e-6)
          << at;
    }
  }
}

TEST(LoaderContract, NormalisesOnTheDeviceInEveryTypeAndLayout) {
  for (std::size_t form = 0; form < 16; ++form) expect_normalized(form / 4 + 1, form % 2 == 1, form % 4 >= 2, false);
}

TEST(LoaderContract, ALayoutOverridesTheTransform) {
  for (std::size_t form = 0; form < 16; ++form) expect_normalized(form / 4 + 1, form % 2 == 1, form % 4 >= 2, true);
}

void expect_folded(std::size_t channels, std::size_t height, std::size_t width, DataType type) {
  SCOPED_TRACE(testing::Message() << height << " x " << width << " x " << channels << " of " << size_of(type));
  const auto images = std::make_shared<Patterned>(channels, height, width);
  Loader loader(device(), transform_images(images, {.transform = normalizing(channels)}),
                {.global_batch = 4, .depth = 2, .layout = InputLayout{.type = type, .folded = true}});
  const std::size_t rows = height - height / 2 + 3;
  const std::size_t columns = width - width / 2 + 3;
  const std::size_t depth = channels <= 2 ? 8 : 16;
  ASSERT_EQ(
      loader.spec(),
      (SampleSpec{.input = {type, {rows, columns, depth}}, .classes = 11, .channels_last = true, .folded = true}));
  for (const Batch& batch : loader) {
    const auto labels = get(device(), static_cast<const std::int64_t*>(batch.targets), batch.size);
    std::vector<double> expected(batch.size * rows * columns * depth);
    for (std::size_t at = 0; at < batch.size * height * width * channels; ++at) {
      const std::size_t channel = at % channels;
      const std::size_t x = at / channels % width;
      const std::size_t y = at / channels / width % height;
      const std::size_t image = at / channels / width / height;
      expected[((image * rows + 2 + y / 2) * columns + 2 + x / 2) * depth + 4 * channel + 2 * (y % 2) + x % 2] =
          normalized_at(labels[image], channel, y * width + x);
    }
    const std::vector<float> values = values_of(batch, loader.spec().input);
    for (std::size_t at = 0; at < values.size(); ++at)
      ASSERT_NEAR(values[at], expected[at], type == DataType::kBfloat16 && expected[at] != 0 ? 4e-3 : 1e-6) << at;
  }
}

TEST(LoaderContract, FoldsImagesOfAnySize) {
  for (const auto& [height, width] : {std::pair<std::size_t, std::size_t>{1, 1}, {2, 7}, {9, 6}, {32, 36}}) {
    for (std::size_t channels = 1; channels <= 4; ++channels) {
      expect_folded(channels, height, width, DataType::kFloat32);
      expect_folded(channels, height, width, DataType::kBfloat16);
    }
  }
}

TEST(LoaderContract, FoldsImagesThatAreLargerThanTheGrid) { expect_folded(3, 128, 131, DataType::kBfloat16); }

TEST(LoaderContract, ALayoutIsOnlyForNormalisedImages) {
  const auto bytes = std::make_shared<Patterned>(3);
  const InputLayout folded{.type = DataType::kBfloat16, .folded = true};
  EXPECT_EQ(Loader(device(), bytes, {.layout = folded}).spec(), bytes->spec());
  const auto images = transform_images(bytes, {.transform = "normalize"});
  EXPECT_THAT([&] { Loader(device(), images, {.layout = InputLayout{.type = DataType::kFloat16}}); },
              testing::ThrowsMessage<InputError>(testing::HasSubstr("float32 or bfloat16")));
}

/// Checkpoints store these facts, and ranks compare them.
TEST(LoaderContract, ALayoutChangesNoFactAboutTheData) {
  const auto images = transform_images(std::make_shared<Patterned>(3), {.transform = "normalize"});
  const auto facts = [&](const LoaderOptions& options) {
    return train::data_facts(*Loader(device(), images, options).next().info);
  };
  EXPECT_EQ(facts({})["sample_shape"], nlohmann::json({3, 9, 35}));
  EXPECT_EQ(facts({.layout = InputLayout{.channels_last = true}}), facts({}));
  EXPECT_EQ(facts({.layout = InputLayout{.type = DataType::kBfloat16, .folded = true}}), facts({}));
}

TEST(LoaderContract, SendsImagesAsBytesAndTimesTheCopies) {
  Loader loader(device(), transform_images(std::make_shared<Patterned>(3), {.transform = "normalize"}),
                {.global_batch = 11, .depth = 2});
  for (int step = 0; step < 10; ++step) loader.next();
  const LoaderStatistics totals = loader.statistics();
  EXPECT_GE(totals.bytes_copied, kPixels * 3 * 11 * 10);
  EXPECT_LT(totals.bytes_copied, kPixels * 3 * 11 * 10 * 2);
  EXPECT_GT(totals.copy, 0);
}

TEST(LoaderContract, ASeekLeavesQueuedWorkItsBatch) {
  Loader loader(device(), std::make_shared<Patterned>(1), {.global_batch = 2, .shuffle = false, .depth = 2});
  const OnDevice<std::int64_t> kept(device(), {-1, -1});
  const Batch& first = loader.next();
  device().compute().enqueue([] { std::this_thread::sleep_for(std::chrono::milliseconds(30)); });
  device().compute().copy(kept.data(), first.targets, 2 * sizeof(std::int64_t));
  loader.seek(4);
  EXPECT_THAT(get(device(), static_cast<const std::int64_t*>(loader.next().targets), 2), ElementsAre(8, 9));
  EXPECT_THAT(kept.read(), ElementsAre(0, 1));
}

}  // namespace
}  // namespace ringside::test
