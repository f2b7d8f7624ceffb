#include "pipeline/image/image_dataset.hpp"

#include <fmt/format.h>
#include <xxhash.h>

#include "pipeline/image/codecs.hpp"
#include "pipeline/image/renderer.hpp"
#include "platform/base/bytes.hpp"
#include "platform/base/clock.hpp"

namespace ringside::pipeline {
namespace {

/// A thread's tools and memory, which it keeps from one image to the next.
struct DecodeScratch {
  static DecodeScratch& own() {
    thread_local DecodeScratch bench;
    return bench;
  }

  JpegDecoder jpeg;
  Renderer renderer;
  Canvas decoded;
  Canvas turned;
  Canvas recoloured;
  Canvas interleaved;
};

/// What a transform makes of a data set's images.
class Output {
 public:
  Output(const Transform& transform, int stored_channels) : transform_(transform), channels_(transform.channels) {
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

  /// Takes the size that an image of this size comes to.
  void fit(Size image) { size_ = DecodeScratch::own().renderer.plan(transform_.steps, image, 0); }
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

  void plan(DecodeScratch& bench, Size image, const Sample& sample) const {
    const Size result = bench.renderer.plan(transform_.steps, image, sample.seed);
    if (result == size_) return;
    throw InputError(fmt::format(
        "it comes to {} x {} pixels, and the first image to {} x {}; give a transform that ends in one size, such as "
        "imagenet-eval",
        result.width, result.height, size_.width, size_.height));
  }

  void render(DecodeScratch& bench, const Picture& needed, const Sample& sample) const {
    const Picture part = with_channels(needed, channels_, bench.recoloured);
    auto* slot = reinterpret_cast<std::uint8_t*>(sample.input.data());
    if (is_interleaved() || channels_ == 1) return bench.renderer.render(part, Picture::packed(slot, size_, channels_));
    const Picture result = bench.interleaved.make(size_, channels_);
    bench.renderer.render(part, result);
    to_planes(result, slot);
  }

 private:
  /// The device rearranges what it normalises.
  [[nodiscard]] bool is_interleaved() const { return transform_.normalization || transform_.channels_last; }

  Transform transform_;
  int channels_;
  Size size_{1, 1};
};

class DecodedImages final : public FileDataset {
 public:
  DecodedImages(std::unique_ptr<const FileSet> files, const Transform& transform, bool apply_exif)
      : FileDataset(std::move(files)), output_(transform, 3), apply_exif_(apply_exif) {
    if (const auto size = transform.fixed_size()) {
      output_.fix(*size);
    } else {
      fit_first_sound_image();
    }
  }

  [[nodiscard]] SampleSpec spec() const override { return labelled(output_.describe({})); }
  [[nodiscard]] std::optional<Normalization> normalization() const override {
    return output_.transform().normalization;
  }

  void read(std::size_t index, const Sample& sample) const override {
    const std::string_view file = load(index, sample);
    base::with_error_context([&] { return name(index); },
                             [&] {
                               DecodeScratch& bench = DecodeScratch::own();
                               const base::Clock::time_point start = base::Clock::now();
                               const Picture needed = decode_needed(bench, file, sample);
                               const base::Clock::time_point decoded = base::Clock::now();
                               output_.render(bench, needed, sample);
                               if (sample.costs == nullptr) return;
                               sample.costs->decode += decoded - start;
                               sample.costs->transform += base::Clock::now() - decoded;
                             });
  }

  [[nodiscard]] bool verify(std::size_t index) const override {
    const std::string_view file = load(index);
    base::with_error_context([&] { return name(index); }, [&] { decode_whole(DecodeScratch::own(), file); });
    return true;
  }

 private:
  [[nodiscard]] std::uint64_t with_settings(std::uint64_t hash) const override {
    return output_.hash(hash + (apply_exif_ ? 1 : 0));
  }

  void fit_first_sound_image() {
    for (std::size_t index = 0; index < size(); ++index) {
      try {
        return output_.fit(decode_whole(DecodeScratch::own(), load(index)).size());
      } catch (const InputError&) {
        continue;  // The loader reports it, or skips it, in its turn.
      }
    }
  }

  [[nodiscard]] int orientation_of(std::string_view file) const { return apply_exif_ ? exif_orientation(file) : 1; }

  Picture decode_whole(DecodeScratch& bench, std::string_view file) const {
    const Picture stored = decode_image(file, bench.jpeg, bench.decoded);
    const int orientation = orientation_of(file);
    return orientation == 1 ? stored : upright(stored, orientation, bench.turned);
  }

  Picture decode_needed(DecodeScratch& bench, std::string_view file, const Sample& sample) const {
    if (image_format(file) != ImageFormat::kJpeg || orientation_of(file) != 1) {
      const Picture whole = decode_whole(bench, file);
      output_.plan(bench, whole.size(), sample);
      return whole.part(bench.renderer.needed());
    }
    output_.plan(bench, bench.jpeg.open(file), sample);
    const bool fast = output_.transform().fast_decode;
    const int divisor = fast ? bench.renderer.plan_to_shrink() : 1;
    return bench.jpeg.decode(bench.renderer.needed(), divisor, fast, bench.decoded);
  }

  Output output_;
  bool apply_exif_;
};

/// How an array holds an image.
struct Layout {
  Size size;
  int channels = 1;
  bool planar = false;
};

Layout layout_of(const Dataset& images) {
  const SampleSpec spec = images.spec();
  const std::vector<std::size_t>& shape = spec.input.shape;
  const auto side = [&](std::size_t axis) { return static_cast<std::int64_t>(shape[axis]); };
  if (spec.input.type == DataType::kUint8 && !images.normalization()) {
    if (shape.size() == 2) return {checked_size(side(1), side(0))};
    if (shape.size() == 3 && shape[0] <= 4 && !spec.channels_last) {
      return {checked_size(side(2), side(1)), static_cast<int>(shape[0]), shape[0] > 1};
    }
    if (shape.size() == 3 && shape[2] <= 4) return {checked_size(side(1), side(0)), static_cast<int>(shape[2])};
  }
  throw InputError(
      fmt::format("a transform takes images of bytes, with a height, a width and up to 4 channels, but these samples "
                  "are {} of shape [{}]",
                  images.normalization()                ? "normalised images"
                  : spec.input.type == DataType::kUint8 ? "bytes"
                                                        : "wider numbers",
                  fmt::join(shape, ", ")));
}

class TransformedArrays final : public BuiltinDataset {
 public:
  TransformedArrays(std::shared_ptr<const Dataset> images, const Transform& transform)
      : images_(std::move(images)),
        builtin_(as_builtin(*images_)),
        layout_(layout_of(*images_)),
        output_(transform, layout_.channels) {
    if (builtin_ != nullptr) origin = builtin_->origin;
    output_.fit(layout_.size);
  }

  [[nodiscard]] std::size_t size() const override { return images_->size(); }
  [[nodiscard]] SampleSpec spec() const override { return output_.describe(images_->spec()); }
  [[nodiscard]] std::optional<Normalization> normalization() const override {
    return output_.transform().normalization;
  }
  [[nodiscard]] std::uint64_t fingerprint() const override { return output_.hash(images_->fingerprint()); }
  [[nodiscard]] std::string name(std::size_t index) const override { return images_->name(index); }
  [[nodiscard]] bool read_ahead(std::size_t index) const override { return images_->read_ahead(index); }
  [[nodiscard]] std::vector<std::string> warnings() const override { return images_->warnings(); }
  [[nodiscard]] std::string place_of(std::size_t index) const override {
    return builtin_ != nullptr ? builtin_->place_of(index) : name(index);
  }
  void throw_if_damaged(bool may_skip) const override {
    if (builtin_ != nullptr) builtin_->throw_if_damaged(may_skip);
  }
  void check_files() const override {
    if (builtin_ != nullptr) builtin_->check_files();
  }

  void read(std::size_t index, const Sample& sample) const override {
    // `images_` may itself be transformed, so it must be done with the workbench before this uses it.
    thread_local Canvas spare;
    Canvas canvas = std::move(spare);
    Picture whole = canvas.make(layout_.size, layout_.channels);
    const std::span stored(reinterpret_cast<std::byte*>(whole.data), whole.stride * whole.height);
    detail::SampleCosts costs;
    images_->read(index, {stored, sample.target, ~sample.seed, &costs});
    const base::Clock::time_point start = base::Clock::now();
    DecodeScratch& bench = DecodeScratch::own();
    if (layout_.planar) {
      const std::uint8_t* planes = whole.data;
      whole = bench.decoded.make(layout_.size, layout_.channels);
      from_planes(planes, whole);
    }
    output_.plan(bench, layout_.size, sample);
    output_.render(bench, whole.part(bench.renderer.needed()), sample);
    spare = std::move(canvas);
    if (sample.costs == nullptr) return;
    sample.costs->decode += costs.decode;
    sample.costs->transform += costs.transform + (base::Clock::now() - start);
    sample.costs->bytes_read += costs.bytes_read != 0 ? costs.bytes_read : stored.size() + sample.target.size();
  }

 private:
  std::shared_ptr<const Dataset> images_;
  const BuiltinDataset* builtin_;
  Layout layout_;
  Output output_;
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
