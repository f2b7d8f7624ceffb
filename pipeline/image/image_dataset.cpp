#include "pipeline/image/image_dataset.hpp"

#include <fmt/format.h>
#include <xxhash.h>

#include "pipeline/fields.hpp"
#include "pipeline/image/codecs.hpp"
#include "pipeline/image/renderer.hpp"
#include "platform/base/bytes.hpp"
#include "platform/base/clock.hpp"

namespace ringside::pipeline {
namespace {

/// A thread's tools and memory, which it keeps from one image to the next.
struct DecodeScratch {
  static DecodeScratch& of_this_thread() {
    thread_local DecodeScratch scratch;
    return scratch;
  }

  JpegDecoder jpeg;
  Renderer renderer;
  Canvas decoded;
  Canvas turned;
  Canvas recoloured;
  Canvas interleaved;
};

/// Applies a transform to images, and writes each result into a sample. All must come to one size.
class ImageWriter {
 public:
  ImageWriter(const Transform& transform, int stored_channels) : transform_(transform), channels_(transform.channels) {
    std::optional<Normalization>& rule = transform_.normalization;
    if (channels_ == 0) channels_ = rule && rule->mean.size() == 3 ? 3 : stored_channels;
    if (!rule) return;
    if (rule->mean.size() != 1 && rule->mean.size() != static_cast<std::size_t>(channels_)) {
      throw InputError(
          fmt::format("the transform normalises {} channels, but the images have {}: use normalize:MEAN:STD",
                      rule->mean.size(), channels_));
    }
    rule->mean.resize(channels_, rule->mean.front());
    rule->deviation.resize(channels_, rule->deviation.front());
  }

  /// Sets that size: to what this image comes to, or outright.
  void fit(Size image) { size_ = DecodeScratch::of_this_thread().renderer.plan(transform_, image, 0); }
  void fix(Size size) { size_ = size; }

  [[nodiscard]] const Transform& transform() const { return transform_; }

  [[nodiscard]] SampleSpec describe(SampleSpec spec) const {
    const std::size_t width = size_.width;
    const std::size_t height = size_.height;
    const std::size_t channels = channels_;
    spec.channels_last = is_interleaved();
    spec.input = {DataType::kUint8,
                  is_interleaved() ? std::vector{height, width, channels} : std::vector{channels, height, width}};
    return spec;
  }

  [[nodiscard]] std::uint64_t hash(std::uint64_t content) const {
    const std::string text = transform_.canonical();
    return XXH3_64bits_withSeed(text.data(), text.size(), content);
  }

  void plan(DecodeScratch& scratch, Size image, const Sample& sample) const {
    const Size result = scratch.renderer.plan(transform_, image, sample.seed);
    if (result == size_) return;
    throw InputError(fmt::format(
        "it comes to {} x {} pixels, and the first image to {} x {}; give a transform that ends in one size, such as "
        "imagenet-eval",
        result.width, result.height, size_.width, size_.height));
  }

  void render(DecodeScratch& scratch, const Picture& needed, const Sample& sample) const {
    const Picture part = with_channels(needed, channels_, scratch.recoloured);
    auto* slot = reinterpret_cast<std::uint8_t*>(sample.input.data());
    if (is_interleaved() || channels_ == 1)
      return scratch.renderer.render(part, Picture::packed(slot, size_, channels_));
    const Picture result = scratch.interleaved.make(size_, channels_);
    scratch.renderer.render(part, result);
    to_planes(result, slot);
  }

 private:
  /// The device rearranges what it normalises.
  [[nodiscard]] bool is_interleaved() const { return transform_.normalization || transform_.channels_last; }

  Transform transform_;
  int channels_;
  Size size_{1, 1};
};

/// Image files, of which only the part that the transform needs is decoded.
class DecodedImages final : public FileDataset {
 public:
  DecodedImages(std::unique_ptr<const FileSet> files, const Transform& transform, bool apply_exif)
      : FileDataset(std::move(files)), writer_(transform, 3), apply_exif_(apply_exif) {
    origin.transform = std::make_shared<Transform>(transform);
    if (const auto size = transform.fixed_size()) {
      writer_.fix(*size);
    } else {
      fit_first_sound_image();
    }
  }

  [[nodiscard]] bool decodes_images() const override { return true; }
  [[nodiscard]] SampleSpec spec() const override { return labelled(writer_.describe({})); }
  [[nodiscard]] std::optional<Normalization> normalization() const override {
    return writer_.transform().normalization;
  }

  void read(std::size_t index, const Sample& sample) const override {
    const std::string_view file = load(index, sample);
    base::with_error_context([&] { return name(index); }, [&] { decode_into(sample, file); });
  }

 private:
  void decode_into(const Sample& sample, std::string_view file) const {
    DecodeScratch& scratch = DecodeScratch::of_this_thread();
    const base::Clock::time_point start = base::Clock::now();
    const Picture needed = decode_needed(scratch, file, sample);
    const base::Clock::time_point decoded = base::Clock::now();
    writer_.render(scratch, needed, sample);
    if (sample.costs == nullptr) return;
    sample.costs->decode += decoded - start;
    sample.costs->transform += base::Clock::now() - decoded;
  }

  void verify_content(std::string_view file) const override { decode_whole(DecodeScratch::of_this_thread(), file); }

  [[nodiscard]] std::uint64_t with_settings(std::uint64_t hash) const override {
    return writer_.hash(hash + (apply_exif_ ? 1 : 0));
  }

  void fit_first_sound_image() {
    for (std::size_t index = 0; index < size(); ++index) {
      try {
        return writer_.fit(decode_whole(DecodeScratch::of_this_thread(), load(index)).size());
      } catch (const InputError&) {
        continue;  // The loader reports it, or skips it, in its turn.
      }
    }
  }

  [[nodiscard]] int orientation_of(std::string_view file) const { return apply_exif_ ? exif_orientation(file) : 1; }

  Picture decode_whole(DecodeScratch& scratch, std::string_view file) const {
    const Picture stored = decode_image(file, scratch.jpeg, scratch.decoded);
    const int orientation = orientation_of(file);
    return orientation == 1 ? stored : upright(stored, orientation, scratch.turned);
  }

  Picture decode_needed(DecodeScratch& scratch, std::string_view file, const Sample& sample) const {
    if (image_format(file) != ImageFormat::kJpeg || orientation_of(file) != 1) {
      const Picture whole = decode_whole(scratch, file);
      writer_.plan(scratch, whole.size(), sample);
      return whole.part(scratch.renderer.needed());
    }
    writer_.plan(scratch, scratch.jpeg.open(file), sample);
    const bool fast = writer_.transform().fast_decode;
    const int divisor = fast ? scratch.renderer.plan_to_shrink() : 1;
    return scratch.jpeg.decode(scratch.renderer.needed(), divisor, fast, scratch.decoded);
  }

  ImageWriter writer_;
  bool apply_exif_;
};

/// How an array holds an image.
struct ArrayLayout {
  Size size;
  int channels = 1;
  bool planar = false;
};

ArrayLayout layout_of(const Dataset& images) {
  const SampleSpec spec = images.spec();
  if (base::is_among(kInputField, spec.varying)) throw InputError("a transform takes arrays of one size");
  const std::vector<std::size_t>& shape = spec.input.shape;
  const auto side = [&](std::size_t axis) { return static_cast<std::int64_t>(shape[axis]); };
  if (spec.input.type == DataType::kUint8 && !images.normalization()) {
    if (shape.size() == 2) return {checked_size(side(1), side(0))};
    if (shape.size() == 3 && shape[0] <= 4 && !spec.channels_last) {
      return {checked_size(side(2), side(1)), static_cast<int>(shape[0]), shape[0] > 1};
    }
    if (shape.size() == 3 && shape[2] <= 4) return {checked_size(side(1), side(0)), static_cast<int>(shape[2])};
  }
  const char* values = spec.input.type == DataType::kUint8 ? "bytes" : "wider numbers";
  throw InputError(
      fmt::format("a transform takes images of bytes, with a height, a width and up to 4 channels, but these samples "
                  "are {} of shape [{}]",
                  images.normalization() ? "normalised images" : values, fmt::join(shape, ", ")));
}

/// Another data set's images, which need no decoding, after a transform.
class TransformedArrays final : public DatasetAdapter {
 public:
  TransformedArrays(std::shared_ptr<const Dataset> images, const Transform& transform)
      : DatasetAdapter(std::move(images)),
        layout_(layout_of(inner())),
        writer_(transform, layout_.channels),
        shares_seed_(!origin.transform && !origin.image_fields.empty()) {
    writer_.fit(layout_.size);
    origin.transform = std::make_shared<Transform>(transform);
  }

  [[nodiscard]] SampleSpec spec() const override { return writer_.describe(inner().spec()); }
  [[nodiscard]] std::optional<Normalization> normalization() const override {
    return writer_.transform().normalization;
  }
  [[nodiscard]] std::uint64_t fingerprint() const override { return writer_.hash(inner().fingerprint()); }

  void read(std::size_t index, const Sample& sample) const override {
    // The inner set may itself be transformed, so it gets a canvas that is no part of the thread's scratch.
    thread_local Canvas spare;
    Canvas canvas = std::move(spare);
    Picture whole = canvas.make(layout_.size, layout_.channels);
    const std::span stored(reinterpret_cast<std::byte*>(whole.data), whole.stride * whole.height);
    detail::SampleCosts costs;
    Sample untransformed = sample;
    untransformed.input = stored;
    untransformed.seed = shares_seed_ ? sample.seed : ~sample.seed;
    untransformed.costs = &costs;
    inner().read(index, untransformed);
    const base::Clock::time_point start = base::Clock::now();
    DecodeScratch& scratch = DecodeScratch::of_this_thread();
    if (layout_.planar) {
      const std::uint8_t* planes = whole.data;
      whole = scratch.decoded.make(layout_.size, layout_.channels);
      from_planes(planes, whole);
    }
    writer_.plan(scratch, layout_.size, sample);
    writer_.render(scratch, whole.part(scratch.renderer.needed()), sample);
    spare = std::move(canvas);
    if (sample.costs == nullptr) return;
    sample.costs->decode += costs.decode;
    sample.costs->transform += costs.transform + (base::Clock::now() - start);
    sample.costs->bytes_read += costs.bytes_read != 0 ? costs.bytes_read : stored.size() + sample.target.size();
  }

 private:
  ArrayLayout layout_;
  ImageWriter writer_;
  /// The inner set's random choices are apart from these, unless it gives its other images this same transform.
  bool shares_seed_;
};

}  // namespace

std::shared_ptr<BuiltinDataset> decode_images(std::unique_ptr<const FileSet> files, const Transform& transform,
                                              bool apply_exif) {
  return std::make_shared<DecodedImages>(std::move(files), transform, apply_exif);
}

std::shared_ptr<BuiltinDataset> transform_arrays(std::shared_ptr<const Dataset> images, const Transform& transform) {
  return std::make_shared<TransformedArrays>(std::move(images), transform);
}

}  // namespace ringside::pipeline
