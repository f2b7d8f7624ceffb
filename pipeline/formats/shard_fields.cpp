#include "pipeline/formats/shard_fields.hpp"

#include <fmt/core.h>

#include <cmath>

#include "pipeline/image/codecs.hpp"
#include "platform/base/bytes.hpp"
#include "platform/base/json.hpp"

namespace ringside::pipeline {
namespace {

std::string_view without_gz(std::string_view field) {
  return field.substr(0, field.size() - (field.ends_with(".gz") ? 3 : 0));
}

std::string_view prefix_of(std::string_view field) {
  const std::size_t dot = without_gz(field).rfind('.');
  return field.substr(0, dot == std::string_view::npos ? 0 : dot);
}

/// Such a prefix is a part of a file's name that had a dot in it, and says nothing of the field.
bool has_digit(std::string_view prefix) { return prefix.find_first_of("0123456789") != std::string_view::npos; }

/// Of several, the one with no prefix, as "jpg" is beside "seg.png".
const ShardField* plainest(const std::vector<const ShardField*>& candidates, const char* what, const char* option) {
  if (candidates.size() <= 1) return candidates.empty() ? nullptr : candidates.front();
  const auto is_plain = [](const ShardField* field) {
    return prefix_of(field->name).empty() || prefix_of(field->name) == "input";
  };
  const bool numbered = std::ranges::any_of(candidates, [](auto* field) { return has_digit(prefix_of(field->name)); });
  if (!numbered && std::ranges::count_if(candidates, is_plain) == 1) return *std::ranges::find_if(candidates, is_plain);
  throw AmbiguousFields(fmt::format(
      "has several fields that could be its {}: say which with {}{}", what, option,
      numbered ? ", or if they are samples of their own, rename them, since a sample's name ends at the first dot"
               : ""));
}

}  // namespace

std::optional<ShardContent> member_content(std::string_view field) {
  const std::string ending = fmt::format(".{}", without_gz(field));
  if (has_image_ending(ending)) return ShardContent::kImages;
  if (ending.ends_with(".npy")) return ShardContent::kArrays;
  if (ending.ends_with(".txt") || ending.ends_with(".text")) return ShardContent::kText;
  return std::nullopt;
}

std::string member_of(const std::string& option) {
  std::string member = base::lower_case(option.substr(0, option.find(':')));
  return member.erase(0, member.find_first_not_of('.'));
}

FieldChooser::FieldChooser(const DatasetOptions& options)
    : input_(base::lower_case(options.input)), target_(member_of(options.target)) {
  if (const std::size_t colon = options.target.find(':'); colon != std::string::npos)
    target_key_ = options.target.substr(colon + 1);
  input_.erase(0, input_.find_first_not_of('.'));
  if (!input_.empty() && !member_content(input_))
    throw InputError(fmt::format("--input {} is not the name of an image, npy or txt field, such as rgb.jpg",
                                 base::printable(options.input)));
  if (!target_.empty() && member_content(target_).value_or(ShardContent::kText) != ShardContent::kText)
    throw InputError(fmt::format("--target {} is an image, and a shard's target is a class's number or an npy field",
                                 base::printable(options.target)));
}

const ShardField& FieldChooser::input(const std::vector<ShardField>& fields) {
  std::optional<ShardContent> best;
  std::vector<const ShardField*> candidates;
  for (const ShardField& field : fields) {
    const auto content = member_content(field.name);
    if (!content || (best && content > best) || field.name == target_) continue;
    if (!input_.empty() && field.name != input_ && without_gz(field.name) != input_) continue;
    if (content != best) candidates.clear();
    best = content;
    candidates.push_back(&field);
  }
  if (best && content_ && best < content_)
    throw AmbiguousFields("has another kind of input than the first sample: say which to read with --input");
  constexpr std::array kWanted{"image", "npy", "txt"};
  const char* wanted = content_ ? kWanted.at(static_cast<std::size_t>(*content_)) : "image, npy or txt";
  if (!best || (content_ && best != content_)) {
    throw InputError(
        fmt::format("has no {} field; a sample's members must be neighbours, with one name up to the first dot",
                    input_.empty() ? wanted : base::printable(input_)));
  }
  const ShardField& chosen = *plainest(candidates, "input", "--input");
  const std::string_view prefix = has_digit(prefix_of(chosen.name)) ? "" : prefix_of(chosen.name);
  if (!content_) {
    content_ = best;
    prefix_ = prefix;
  }
  if (prefix == prefix_) return chosen;
  throw AmbiguousFields(
      fmt::format("has another {} field than the first sample: say which to read with --input", wanted));
}

const ShardField* FieldChooser::label(const std::vector<ShardField>& fields) const {
  if (content_ == ShardContent::kText) {
    if (target_.empty()) return nullptr;
    throw AmbiguousFields("is a text, whose targets are its own next tokens: leave out --target");
  }
  std::vector<const ShardField*> candidates;
  for (const ShardField& field : fields) {
    const bool is_usual =
        field.name.ends_with(".cls") || base::is_among(field.name, std::array{"cls", "cls2", "class", "label"});
    if (field.name == (target_.empty() ? "cls" : target_)) return &field;
    if (is_usual && target_.empty()) candidates.push_back(&field);
  }
  if (!target_.empty())
    throw InputError(fmt::format("has no {} field, which --target names", base::printable(target_)));
  return plainest(candidates, "label", "--target");
}

std::int32_t FieldChooser::read_label(std::string_view content) const {
  if (!target_key_) {
    if (const auto label = base::parse_integer(base::trim(content)); label >= 0) return *label;
  }
  nlohmann::json value;
  try {
    value = base::parse_json(content);
  } catch (const nlohmann::json::exception&) {
    throw InputError(fmt::format("has the label '{}', which is not {}", base::excerpt(base::trim(content), 40),
                                 target_key_ ? "JSON" : "a class's number"));
  }
  for (const std::string_view key : target_key_ ? base::split(*target_key_, '.') : std::vector<std::string_view>()) {
    if (!value.contains(key))
      throw InputError(
          fmt::format("has no '{}' in its {} field", base::printable(*target_key_), base::printable(target_)));
    value = nlohmann::json(value[key]);
  }
  const double number = value.is_number() ? value.get<double>() : -1;
  if (number >= 0 && number <= INT32_MAX && std::floor(number) == number) return static_cast<std::int32_t>(number);
  throw InputError(fmt::format(
      "has the label '{}', which is not a class's number{}", base::excerpt(value.dump(), 40),
      value.is_object() ? fmt::format(": name its key, as in --target {}:label", base::printable(target_)) : ""));
}

}  // namespace ringside::pipeline
