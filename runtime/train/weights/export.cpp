#include "runtime/train/weights/export.hpp"

#include <fmt/core.h>

#include <deque>
#include <set>

#include <ringside/error.hpp>

#include "platform/base/json.hpp"
#include "platform/base/text.hpp"
#include "platform/storage/file.hpp"
#include "platform/storage/safetensors.hpp"
#include "runtime/train/weights/loading.hpp"

namespace ringside::train {
namespace {

constexpr const char* kProducer = "ringside";

/// The files in a folder that an earlier export wrote. Another library that saves there keeps the configuration's keys,
/// but not the mark in the weights.
std::set<std::string> exported_files(const std::filesystem::path& folder) {
  std::error_code error;
  const std::filesystem::path model = folder / kModelFile;
  if (exists(model, error) && !storage::is_produced_by(storage::view_of(storage::map_file(model)), kProducer))
    return {};
  if (!std::filesystem::is_regular_file(folder / kConfigFile, error)) return {kModelFile};
  try {
    return base::parse_json(storage::view_of(storage::map_file(folder / kConfigFile))).at("ringside").at("files");
  } catch (const nlohmann::json::exception&) {
    return {};
  }
}

/// An earlier export gives way only to one of the same built-in network, lest a forgotten option replace a result.
void require_same_network(const std::filesystem::path& folder, const WeightScheme& scheme) {
  const auto network_in = [](std::string_view text) {
    const nlohmann::json config = nlohmann::json::parse(text, nullptr, false);
    const nlohmann::json::json_pointer key("/ringside/model");
    return config.contains(key) ? base::excerpt(config[key].dump()) : "a program's own model";
  };
  const std::string earlier = network_in(storage::view_of(storage::map_file(folder / kConfigFile)));
  const std::string own = network_in(scheme.config);
  if (earlier == own) return;
  throw InputError(
      fmt::format("{} holds an export of {}, and this run trains {}: export to another folder, or remove it",
                  base::printable(folder.native()), earlier, own));
}

std::set<std::string> files_to_export(const WeightScheme& scheme) {
  std::set<std::string> names{kConfigFile, kModelFile};
  for (const auto& [name, content] : scheme.companions) {
    if (!base::is_plain_name(name) || !names.insert(name).second)
      throw InputError(fmt::format("an export cannot have a companion called '{}'", base::excerpt(name)));
  }
  return names;
}

}  // namespace

std::vector<base::NamedPath> export_outputs(const std::filesystem::path& folder, const WeightScheme& scheme) {
  if (folder.empty()) throw InputError("an export needs a folder");
  const std::set<std::string> own = exported_files(folder);
  if (own.contains(kConfigFile)) require_same_network(folder, scheme);
  std::vector<base::NamedPath> outputs;
  for (const std::string& name : files_to_export(scheme)) {
    std::error_code error;
    if (exists(symlink_status(folder / name, error)) && !own.contains(name)) {
      throw InputError(fmt::format("{} is not from an earlier export, so it is not replaced: export to another folder",
                                   base::printable((folder / name).native())));
    }
    outputs.push_back({"the export's", folder / name});
  }
  return outputs;
}

void write_export(const std::filesystem::path& folder, const WeightScheme& scheme, const DataTraits& data,
                  const std::vector<NamedTensor>& tensors, const TensorReader& read) {
  base::check_outputs(export_outputs(folder, scheme), data.inputs);
  const std::set<std::string> earlier = exported_files(folder);
  const std::set<std::string> names = files_to_export(scheme);
  nlohmann::json config = describe_model(scheme, data);
  config["ringside"]["files"] = names;

  std::deque<base::OutputFile> files;
  for (const auto& [name, content] : scheme.companions) files.emplace_back(folder / name).write(content);

  const auto alias_of = [&](const NamedTensor& tensor) {
    const auto found = scheme.aliases.find(tensor.name);
    return found != scheme.aliases.end() ? found->second : WeightScheme::Alias{tensor.name};
  };
  // The widest types go first, so that each tensor is aligned in the file.
  std::vector<NamedTensor> ordered = tensors;
  std::ranges::stable_sort(ordered, std::greater(), [](const NamedTensor& one) { return size_of(one.spec.type); });
  std::vector<NamedTensor> published = ordered;
  for (NamedTensor& tensor : published) {
    const WeightScheme::Alias alias = alias_of(tensor);
    tensor.name = alias.name;
    if (alias.transposed) std::ranges::reverse(tensor.spec.shape);
  }
  base::OutputFile& model = files.emplace_back(folder / kModelFile);
  model.write(storage::safetensors_header(published, kProducer));
  for (const NamedTensor& tensor : ordered) {
    std::vector<std::byte> values = read(tensor);
    if (alias_of(tensor).transposed) values = transposed(tensor.spec, values.data());
    model.write({reinterpret_cast<const char*>(values.data()), values.size()});
  }

  files.emplace_back(folder / kConfigFile).write(base::json_text(config));

  for (base::OutputFile& file : files) file.sync();
  // Another model's tokenizer must not be taken for this one's. The configuration goes first and comes last, so that a
  // kill cannot leave it beside other weights.
  for (const std::string& name : earlier) {
    std::error_code ignored;
    if (name == kConfigFile || (!names.contains(name) && base::is_plain_name(name))) remove(folder / name, ignored);
  }
  for (base::OutputFile& file : files) file.commit();
}

}  // namespace ringside::train
