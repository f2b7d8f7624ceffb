#include "pipeline/open.hpp"

#include <fmt/format.h>

#include "pipeline/fields.hpp"
#include "pipeline/formats/json_lines.hpp"
#include "pipeline/image/image_dataset.hpp"
#include "pipeline/open_shards.hpp"
#include "pipeline/tables/table_dataset.hpp"
#include "platform/base/bytes.hpp"
#include "platform/storage/path.hpp"

namespace ringside::pipeline {
namespace {

namespace fs = std::filesystem;

/// The settings of a synthetic set. A file of that name comes first.
std::optional<std::string> synthetic_settings(const fs::path& path) {
  constexpr std::string_view kPrefix = "synthetic:";
  std::error_code error;
  const std::string& text = path.native();
  if ((text != "synthetic" && !text.starts_with(kPrefix)) || fs::exists(path, error)) return std::nullopt;
  return text.substr(std::min(text.size(), kPrefix.size()));
}

void check_options(const DatasetOptions& options) {
  constexpr std::size_t kLongestSequence = std::size_t{1} << 27U;
  if (options.token_bytes != 0 && (options.token_bytes > 8 || !std::has_single_bit(options.token_bytes))) {
    throw InputError(fmt::format("a token has 1, 2, 4 or 8 bytes, not {}", options.token_bytes));
  }
  if (options.sequence_length > kLongestSequence || options.vocabulary > UINT32_MAX) {
    throw InputError(
        fmt::format("the sequence length is at most {}, and the vocabulary at most {}", kLongestSequence, UINT32_MAX));
  }
  static_cast<void>(parse_format(options.format));
  if (!options.extra_inputs.empty() && options.input.empty()) throw InputError("extra inputs need the first one named");
  for (const std::string& name : options.extra_inputs) {
    if (name == options.input || name == kInputField || name == kTargetField)
      throw InputError(fmt::format("two fields would have the name '{}'", base::printable(name)));
  }
  for (const auto& [name, bound] : options.pad_to) {
    if (bound < 1 || bound > kLongestSequence)
      throw InputError(fmt::format("--pad takes a length from 1 to {}, not {}", kLongestSequence, bound));
  }
}

/// An option that named a field and was ignored would leave the user with other labels than were asked for.
void require_fields_apply(Kind format, const DatasetOptions& options) {
  for (const auto& [name, bound] : options.pad_to) {
    if (name.empty() ||
        (name != options.input && name != options.target && !base::is_among(name, options.extra_inputs)))
      throw InputError(fmt::format("--pad {} is not a field that --input or --target names", base::printable(name)));
  }
  if (format != Kind::kShards && !options.pad_to.empty())
    throw InputError(
        "--pad is for tables and the npy fields of shards, and this data has no field whose length varies");
  if (format == Kind::kShards || format == Kind::kArrays) return;
  if (options.target.empty() && (options.input.empty() || format == Kind::kJsonLines)) return;
  throw InputError(fmt::format("{} names a field of shards, arrays or tables, and this data has none",
                               options.target.empty() ? "--input" : "--target"));
}

bool has_transform(const std::string& text) { return !base::trim(text).empty() && base::trim(text) != "none"; }

std::shared_ptr<BuiltinDataset> transformed(const std::shared_ptr<const Dataset>& data, const Transform& transform) {
  return base::with_error_context([&] { return "cannot transform " + data->name(0); },
                                  [&] { return transform_arrays(data, transform); });
}

/// A default transform is only for what is plainly a picture.
bool needs_transform(const BuiltinDataset& data, const DatasetOptions& options) {
  if (data.decodes_images()) return false;
  if (!base::trim(options.transform).empty()) return has_transform(options.transform);
  return has_transform(options.default_transform) && is_image_of_bytes(data.spec().input);
}

Transform transform_of(const DatasetOptions& options) {
  const bool is_given = !base::trim(options.transform).empty();
  return parse_transform(is_given ? options.transform : options.default_transform, options.steps);
}

/// Empty unless the files are to be read as a table's columns. A test set is read as its training set was.
std::optional<TableFormat> table_format(const Inventory& set, const DatasetOptions& options,
                                        const BuiltinDataset* training) {
  if (set.format == Kind::kParquet) return TableFormat::kParquet;
  if (set.format == Kind::kArrow) return TableFormat::kArrow;
  if (set.format != Kind::kJsonLines) return std::nullopt;
  const bool is_table =
      training != nullptr ? !training->origin.input_column.empty() : has_columns(set.files.front(), options);
  return is_table ? std::optional(TableFormat::kJsonLines) : std::nullopt;
}

/// Chooses the format's reader. Only image files are transformed here, since a crop saves decoding.
std::shared_ptr<BuiltinDataset> open_files(Inventory& set, const Transform& transform, const DatasetOptions& options,
                                           const BuiltinDataset* training_set, const storage::Team& team) {
  if (const auto format = table_format(set, options, training_set)) {
    const auto test_files = [&] {
      const std::optional<Inventory> test = find_test_set(set, options);
      return test && test->format == set.format ? test->files : Paths();
    };
    return open_table(set.files, {*format, options, transform, training_set, test_files, team});
  }
  require_fields_apply(set.format, options);
  const auto spec = training_set != nullptr ? std::optional(training_set->spec()) : std::nullopt;
  const SampleSpec* training = spec ? &*spec : nullptr;
  switch (set.format) {
    case Kind::kImages: {
      std::vector<FolderFiles> names;
      for (FolderFiles& some : set.images) names.push_back({some.folder, std::move(some.names)});
      return decode_images(index_images(set.image_root, std::move(names), set.classes), transform, options.apply_exif);
    }
    case Kind::kShards:
      return open_shards(set.files, transform, options, training, team);
    case Kind::kArrays:
      return open_arrays(set.files, options, training);
    case Kind::kIdx:
      return open_idx(set.files.front(), set.files.back());
    case Kind::kCifar:
      return open_cifar(set.files);
    case Kind::kText:
      return open_tokens(set.files, TokenFormat::kText, options, training);
    case Kind::kJsonLines:
      return open_tokens(set.files, TokenFormat::kJsonLines, options, training);
    default:
      return open_tokens(set.files, TokenFormat::kTokens, options, training);
  }
}

std::vector<std::string> guarded_paths(const Inventory& set) {
  std::vector<std::string> paths = set.files;
  paths.insert(paths.end(), set.extra_files.begin(), set.extra_files.end());
  for (const std::string& path : set.files) {
    if (const auto index = megatron_index_of(path)) paths.push_back(*index);
  }
  if (set.format == Kind::kTokens) paths.push_back(fs::path(set.files.front()).parent_path() / "meta.pkl");
  if (set.format == Kind::kImages && set.image_root.empty()) {
    const PackedNames& names = set.images.front().names;
    for (std::size_t index = 0; index < names.size(); ++index) paths.emplace_back(names[index]);
  }
  paths.push_back(set.searched);
  return paths;
}

/// An array with two axes may be a mask or a list of boxes, which would no longer lie where its image does.
void check_arrays_stay_aligned(BuiltinDataset& data, const Transform& transform, std::vector<std::string> images) {
  if (data.origin.transform) images.emplace_back(kInputField);
  if (images.empty() || !transform.moves_at_random()) return;
  for (const FieldSpec& field : data.spec().fields()) {
    const auto axes = std::ranges::count_if(field.tensor.shape, [](std::size_t length) { return length > 1; });
    if (axes < 2 || base::is_among(field.name, images)) continue;
    const std::string problem =
        fmt::format("the transform crops or flips the images at random, and leaves the field {}, of {}, as it is",
                    base::printable(field.name), describe_tensor(field.tensor));
    if (field.name == kTargetField)
      throw InputError(problem +
                       ": leave those steps out, or store it as an image and name that with a further --input");
    data.origin.warnings.push_back(problem);
  }
}

/// Takes the images' names out of the inventory, since there may be millions.
std::shared_ptr<BuiltinDataset> open_set(Inventory& set, const Transform& transform, const DatasetOptions& options,
                                         const BuiltinDataset* training, const storage::Team& team) {
  std::vector<std::string> guarded = guarded_paths(set);
  const auto data = open_files(set, transform, options, training, team);
  Origin& origin = data->origin;
  origin.format = name_of(set.format);
  origin.guarded = std::move(guarded);
  origin.left_out.insert(origin.left_out.begin(), set.origin.left_out.begin(), set.origin.left_out.end());
  origin.warnings.insert(origin.warnings.begin(), set.origin.warnings.begin(), set.origin.warnings.end());
  origin.one_class = origin.one_class && training == nullptr;
  if (set.format != Kind::kImages) {
    origin.paths = set.files;
    origin.files = set.files.size();
  }
  std::vector<FieldSource> more;
  if (set.format == Kind::kShards) more = open_shard_fields(set.files, transform, options, origin, team);
  for (std::size_t index = 0; index < set.extra_files.size(); ++index)
    more.push_back({options.extra_inputs[index], open_arrays({set.extra_files[index]}, options, nullptr)});
  const auto input = needs_transform(*data, options) ? transformed(data, transform) : data;
  std::vector<std::string> images = origin.image_fields;
  for (const FieldSource& source : more) {
    if (source.data->decodes_images()) images.push_back(source.name);
  }
  auto whole = more.empty() ? input : join_fields(input, std::move(more), options.vocabulary);
  check_arrays_stay_aligned(*whole, transform, std::move(images));
  return whole;
}

std::shared_ptr<BuiltinDataset> open_synthetic_set(const std::string& settings, const Transform& transform,
                                                   const DatasetOptions& options) {
  require_fields_apply(Kind::kUnknown, options);
  const auto data =
      base::with_error_context([] { return "the synthetic set"; }, [&] { return open_synthetic(settings, options); });
  data->origin.format = "synthetic";
  return needs_transform(*data, options) ? transformed(data, transform) : data;
}

/// If their sizes differ, the fault is the transform's, and another test set would not help.
void require_one_image_size(const BuiltinDataset& test, const BuiltinDataset& training) {
  const TensorSpec own = delivered_spec(test).input;
  const TensorSpec wanted = delivered_spec(training).input;
  if (own == wanted) return;
  throw InputError(
      fmt::format("the first image of the training set comes to {}, and that of the test set to {}; give a transform "
                  "that ends in one size, such as imagenet-train",
                  describe_tensor(wanted), describe_tensor(own)));
}

void require_agreement(const BuiltinDataset& test, const BuiltinDataset& training) {
  const SampleSpec own = delivered_spec(test);
  const SampleSpec wanted = delivered_spec(training);
  const std::string name = test.origin.paths.empty() ? "it" : base::printable(test.origin.paths.front());
  if (own.input != wanted.input && !(test.decodes_images() && training.decodes_images()))
    throw InputError(fmt::format("{} has inputs of {}, and the training set of {}", name, describe_tensor(own.input),
                                 describe_tensor(wanted.input)));
  for (std::size_t index = 0; index < std::min(own.extra.size(), wanted.extra.size()); ++index) {
    if (own.extra[index] == wanted.extra[index]) continue;
    throw InputError(fmt::format("{} has {} as {}, and the training set as {}", name,
                                 base::printable(own.extra[index].name), describe_tensor(own.extra[index].tensor),
                                 describe_tensor(wanted.extra[index].tensor)));
  }
  if (wanted.classes && !own.classes && !test.origin.why_no_classes.empty())
    throw InputError(fmt::format("in {}, {}", name, test.origin.why_no_classes));
  if (own.target.type != wanted.target.type || own.target.elements() != wanted.target.elements())
    throw InputError(fmt::format("{} has targets of {}, and the training set of {}", name, describe_tensor(own.target),
                                 describe_tensor(wanted.target)));
  if (test.origin.least_label < training.origin.least_label) {
    throw InputError(fmt::format("the labels of {} start at {}, and those of the training set at {}", name,
                                 test.origin.least_label, training.origin.least_label));
  }
  // Classes that are numbered by their folders, and tokens, mean the same only if there are as many.
  const bool must_be_equal = !test.origin.class_names.empty() || own.target.elements() > 1;
  if (must_be_equal ? own.classes != wanted.classes : own.classes > wanted.classes) {
    const auto count = [](const SampleSpec& spec) {
      return spec.classes ? base::counted(*spec.classes, "class") : "an unknown number of classes";
    };
    throw InputError(
        fmt::format("the labels of {} make {}, and those of the training set {}", name, count(own), count(wanted)));
  }
}

/// Turns the file system's exceptions into Ringside's.
template <class Open>
auto with_input_errors(Open open) {
  try {
    return open();
  } catch (const fs::filesystem_error& error) {
    throw InputError(
        fmt::format("cannot read {}: {}", base::printable(error.path1().string()), error.code().message()));
  }
}

}  // namespace

OpenData::OpenData(const fs::path& path, DatasetOptions options, Use use, storage::Team team)
    : options_(std::move(options)), use_(use), team_(std::move(team)) {
  storage::begin_opening(path);
  storage::begin_opening(options_.validation_data);
  check_options(options_);
  const Transform transform =
      use != Use::kEvaluation ? transform_of(options_) : transform_of(options_).for_evaluation();
  if (const auto settings = synthetic_settings(path)) {
    training_ = open_synthetic_set(*settings, transform, options_);
    return;
  }
  training_ = with_input_errors([&] {
    inventory_ = take_inventory(storage::with_whole_scheme(path), options_);
    adopt_training_classes(inventory_, options_);
    adopt_given_classes(inventory_, options_);
    return open_set(inventory_, transform, options_, nullptr, team_);
  });
  if (use == Use::kEvaluation) training_->origin.one_class = false;
}

std::shared_ptr<BuiltinDataset> OpenData::open_test() {
  const Transform transform = transform_of(options_).for_evaluation();
  const SampleSpec spec = training_->spec();
  std::shared_ptr<BuiltinDataset> test;
  try {
    if (const auto settings = synthetic_settings(options_.validation_data)) {
      test = open_synthetic_set(*settings, transform, options_);
    } else if (inventory_.format != Kind::kUnknown || includes_test_set()) {
      test = with_input_errors([&] {
        std::optional<Inventory> set = find_test_set(inventory_, options_);
        return set ? open_set(*set, transform, options_, training_.get(), team_) : nullptr;
      });
    }
    // Whether shards or tables have labels shows only now.
    if (test && options_.validation_data.empty() && test->spec().target == no_target() && spec.target != no_target())
      test = nullptr;
    if (test) require_agreement(*test, *training_);
  } catch (const InputError& error) {
    throw InputError(
        fmt::format("the test set cannot be used: {}. Name another with --validation-data, or train with --evaluate no",
                    error.what()));
  }
  // Only the test set is scored in an evaluation, and a check without a transform takes images of any size.
  const bool takes_any_size = use_ == Use::kEvaluation || (use_ == Use::kChecking && options_.transform.empty());
  if (test && !takes_any_size) require_one_image_size(*test, *training_);
  training_->origin.leave_out(unused_test_files(inventory_, test ? test->origin.paths : std::vector<std::string>()));
  return test;
}

std::vector<std::string> paths_of_data(const std::string& path, const DatasetOptions& options) {
  std::vector<std::string> paths;
  const auto add = [&](const Inventory& set) {
    for (std::string& own : guarded_paths(set)) paths.push_back(std::move(own));
  };
  if (storage::is_remote(path)) return paths;  // No output can go there.
  try {
    with_input_errors([&] {
      const Inventory training = take_inventory(path, options);
      add(training);
      if (const auto test = find_test_set(training, options)) add(*test);
    });
  } catch (const InputError&) {
    // The data may be synthetic, or lie only on other hosts. Whoever opens it says what is wrong.
  }
  return paths;
}

}  // namespace ringside::pipeline

namespace ringside {

std::shared_ptr<const Dataset> open_dataset(const std::filesystem::path& path, const DatasetOptions& options) {
  return pipeline::OpenData(path, options).training();
}

std::shared_ptr<const Dataset> open_test_dataset(const std::filesystem::path& path, const DatasetOptions& options) {
  return pipeline::OpenData(path, options).open_test();
}

std::shared_ptr<const Dataset> transform_images(std::shared_ptr<const Dataset> images, const DatasetOptions& options) {
  if (!images) throw InputError("a transform needs a data set, and was given a null pointer");
  const pipeline::Transform transform = pipeline::parse_transform(options.transform, options.steps);
  return pipeline::has_transform(options.transform) ? pipeline::transformed(images, transform) : std::move(images);
}

}  // namespace ringside
