#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <ringside/data_type.hpp>
#include <ringside/tensor.hpp>
#include <ringside/transform.hpp>

namespace ringside {

namespace detail {
struct SampleCosts;
struct SlotLayout;
}  // namespace detail

/// A target that counts in no loss, as in PyTorch. Text that is shorter than a sequence is padded with it.
inline constexpr std::int64_t kIgnoredTarget = -100;

/// One of a sample's named tensors.
struct FieldSpec {
  std::string name{};
  TensorSpec tensor{};

  bool operator==(const FieldSpec&) const = default;
};

/// What every sample of a data set looks like. A sample is a list of fields, which starts with "input" and "target".
struct SampleSpec {
  TensorSpec input{};
  TensorSpec target{.type = DataType::kInt64};
  /// Set when targets are int64 class numbers. The loader then refuses any outside [0, classes), apart from
  /// `kIgnoredTarget` in a sample that has several.
  std::optional<std::size_t> classes{};
  /// The input is an image of shape [height, width, channels], rather than [channels, height, width].
  bool channels_last = false;
  /// The input is an image folded as `InputLayout::folded` says. Its channels are then last.
  bool folded = false;
  /// The fields after those two, such as a mask.
  std::vector<FieldSpec> extra{};
  /// The names of the fields whose first axis differs between samples. Their shapes give its bound, to which they are
  /// padded: with zeros, or an int64 target with `kIgnoredTarget`. Each adds an int64 field "NAME.length".
  std::vector<std::string> varying{};

  /// The input, the target, the extra fields, and then the lengths. Throws if two have one name.
  [[nodiscard]] std::vector<FieldSpec> fields() const;
  bool operator==(const SampleSpec&) const = default;
};

/// The form in which a network wants its images.
struct InputLayout {
  /// float32 or bfloat16.
  DataType type = DataType::kFloat32;
  bool channels_last = false;
  /// Makes each 2x2 patch one pixel, so that a 7x7 convolution of stride 2 and padding 3 becomes a 4x4 one of stride 1,
  /// which suits tensor cores. H x W pixels of C channels get the shape [ceil(H/2) + 3, ceil(W/2) + 3, P], where P is
  /// 4C rounded up to a multiple of 8, whatever `channels_last` says. Element [2 + r, 2 + c, 4 * channel + 2 * dy + dx]
  /// is that channel of pixel (2r + dy, 2c + dx), and all the others are zero.
  bool folded = false;
};

/// Where a sample is to be written: its place in a pinned slot.
struct Sample {
  std::span<std::byte> input;
  std::span<std::byte> target;
  /// For random augmentation. It depends on the loader's seed, the epoch and the sample's index alone.
  std::uint64_t seed = 0;
  /// For Ringside's own data sets.
  detail::SampleCosts* costs = nullptr;
  /// For `field`: the slot, and the sample's place in its batch.
  const detail::SlotLayout* layout = nullptr;
  std::byte* slot = nullptr;
  std::size_t place = 0;

  /// The room for any field. Throws if the data set has none of that name.
  [[nodiscard]] std::span<std::byte> field(std::string_view name) const;
  /// For a field that varies: records its length, pads the rest, and returns the room for that many rows. A length
  /// beyond the bound is an `InputError`, since nothing is ever cut short.
  [[nodiscard]] std::span<std::byte> field(std::string_view name, std::size_t length) const;
};

/// Maps an index to a sample. Loaders share its ownership, and call it from several threads at once.
class Dataset {
 public:
  virtual ~Dataset() = default;

  [[nodiscard]] virtual std::size_t size() const = 0;
  [[nodiscard]] virtual SampleSpec spec() const = 0;
  /// Fills `sample`, whose memory is valid only during the call. An `InputError` means that the sample is damaged.
  virtual void read(std::size_t index, const Sample& sample) const = 0;
  /// A cheap hash of the content. Ranks compare it before they train together.
  [[nodiscard]] virtual std::uint64_t fingerprint() const { return 0; }
  /// Where a sample lies, for messages.
  [[nodiscard]] virtual std::string name(std::size_t index) const;
  /// Starts fetching a sample that will be read soon. False means that there is no point, and ends the calls.
  [[nodiscard]] virtual bool read_ahead(std::size_t /*index*/) const { return false; }
  /// What was left out or assumed when the data was opened.
  [[nodiscard]] virtual std::vector<std::string> warnings() const { return {}; }
  /// What the device is to do to each input, which must then be an image of bytes with its channels last.
  [[nodiscard]] virtual std::optional<Normalization> normalization() const { return {}; }
};

struct DatasetOptions {
  /// For images: steps and presets, such as "imagenet-train,bf16" or "random-crop:32:4,flip,normalize".
  std::string transform{};
  /// Tokens in a sample. 0 takes 128, or what a shorter file has.
  std::size_t sequence_length = 0;
  /// Of tokens, which are then checked against it. 0 takes what the format says, if anything.
  std::size_t vocabulary = 0;
  /// The width of tokens in a file with no header: 1, 2, 4 or 8. 0 takes 2.
  std::size_t token_bytes = 0;
  /// Turns images as their EXIF tag says. torchvision does not.
  bool apply_exif = false;
  /// Steps of your own, which `transform` may then name.
  std::vector<ImageStep> steps{};
  /// Reads only the files of this format, and leaves out all others: "images", "shards", "arrays", "idx", "cifar",
  /// "tokens", "text", "jsonl", "parquet" or "arrow". Without it, a folder in which two formats have a claim is
  /// refused.
  std::string format{};
  /// Where a sample's input and its label are: a shard's member ("rgb.jpg", "json:label"), an array's name, or a
  /// table's column.
  std::string input{};
  std::string target{};
  /// The test set, in place of the one that lies beside the data.
  std::filesystem::path validation_data{};
  /// Gives an array's floating-point targets, or any of a table's, as float32, even if they are all whole numbers.
  bool float_targets = false;
  /// Further members, arrays or columns, which become fields under these names.
  std::vector<std::string> extra_inputs{};
  /// For columns, and a shard's .npy members, whose first axis varies: the length to pad each to, by the name that
  /// `input`, `target` or `extra_inputs` has for it.
  std::map<std::string, std::size_t> pad_to{};
  /// Stands in for an empty `transform` if the samples are images of bytes. Pass on `Weights::transform`.
  std::string default_transform{};
  /// Gives named classes their places in this list as labels. Pass on `Weights::class_names` to score a model.
  std::vector<std::string> class_names{};
};

/// Opens data in any format of docs/reference/data.md. `path` is a file, a folder, the start of a name ("data/train"),
/// a pattern ("train-{00..31}.tar") or "synthetic:...". It may start with "s3://". A folder that holds several sets
/// stands for its training set. Every file is used, or is left out by a rule of the manual's, or else the data is
/// refused. The files must stay unchanged for as long as the result lives; a loader throws if they do not.
std::shared_ptr<const Dataset> open_dataset(const std::filesystem::path& path, const DatasetOptions& options = {});

/// Opens the set that lies beside the data at `path`, with "val" or "test" for "train". Null if there is none. It opens
/// the training set too, and throws unless the two agree in their shapes and labels. The transform's random steps
/// become their counterparts for evaluation.
std::shared_ptr<const Dataset> open_test_dataset(const std::filesystem::path& path, const DatasetOptions& options = {});

/// The samples as a loader without a `layout` delivers them: after any normalisation.
SampleSpec spec_on_device(const Dataset& data);

/// Applies `options.transform` to a data set whose inputs are images of bytes.
std::shared_ptr<const Dataset> transform_images(std::shared_ptr<const Dataset> images, const DatasetOptions& options);

}  // namespace ringside
