// Each field of a shard's samples gets an index and a decoder of its own.

#include "pipeline/open_shards.hpp"

#include <fmt/format.h>

#include "pipeline/fields.hpp"
#include "pipeline/formats/shards.hpp"
#include "pipeline/image/image_dataset.hpp"

namespace ringside::pipeline {
namespace {

bool names_array(const std::string& option) { return member_content(member_of(option)) == ShardContent::kArrays; }

std::optional<std::size_t> bound_of(const std::string& option, const DatasetOptions& options) {
  const auto found = options.pad_to.find(option);
  if (found == options.pad_to.end()) return std::nullopt;
  if (!names_array(option))
    throw InputError(fmt::format("--pad takes an npy field, and {} is not one", base::printable(option)));
  return found->second;
}

/// The options under which an index finds the input, and the label if that is a number.
DatasetOptions for_input(DatasetOptions options) {
  if (names_array(options.target)) options.target.clear();
  return options;
}

FieldSource open_member(const Paths& files, const std::string& field, const std::string& option, Transform transform,
                        const DatasetOptions& options, const storage::Team& team) {
  const std::optional<std::size_t> bound = bound_of(option, options);
  const std::optional<ShardContent> content = member_content(member_of(option));
  DatasetOptions own = for_input(options);
  const bool is_number = content.value_or(ShardContent::kText) == ShardContent::kText;
  (is_number ? own.target : own.input) = option;
  auto shards = std::make_unique<ShardIndex>(files, own, team);
  if (is_number) return {field, decode_labels(std::move(shards))};
  if (content == ShardContent::kArrays) return {field, decode_arrays(std::move(shards), field, bound)};
  transform.normalization.reset();  // The device normalises only the input.
  return {field, decode_images(std::move(shards), transform, options.apply_exif)};
}

}  // namespace

std::shared_ptr<BuiltinDataset> open_shards(const Paths& files, const Transform& transform,
                                            const DatasetOptions& options, const SampleSpec* training,
                                            const storage::Team& team) {
  if (names_array(options.target) && options.input.empty())
    throw InputError(fmt::format("--target {} needs --input, to tell the two apart", base::printable(options.target)));
  const std::optional<std::size_t> bound = bound_of(options.input, options);
  auto shards = std::make_unique<ShardIndex>(files, for_input(options), team);
  if (shards->content() == ShardContent::kImages)
    return decode_images(std::move(shards), transform, options.apply_exif);
  if (shards->content() == ShardContent::kArrays) return decode_arrays(std::move(shards), kInputField, bound);
  if (!options.extra_inputs.empty() || names_array(options.target))
    throw InputError("a text is cut into sequences, so it cannot have other fields: save its tokens as an npy field");
  return decode_texts(std::move(shards), options, training);
}

std::vector<FieldSource> open_shard_fields(const Paths& files, const Transform& transform,
                                           const DatasetOptions& options, Origin& origin, const storage::Team& team) {
  std::vector<FieldSource> sources;
  const auto add = [&](const std::string& field, const std::string& option) {
    sources.push_back(open_member(files, field, option, transform, options, team));
    std::erase_if(origin.left_out, [&](const LeftOut& some) {
      return some.what == unused_members(member_of(option)) || some.what == unused_members(member_of(option) + ".gz");
    });
  };
  if (names_array(options.target)) add(kTargetField, options.target);
  if (!names_array(options.target)) static_cast<void>(bound_of(options.target, options));
  for (const std::string& option : options.extra_inputs) add(option, option);
  return sources;
}

}  // namespace ringside::pipeline
