// Finds the tensors and the configuration that a path stands for.

#include <fmt/format.h>

#include <set>

#include <ringside/error.hpp>
#include <ringside/weights.hpp>

#include "platform/base/bytes.hpp"
#include "platform/base/json.hpp"
#include "platform/storage/file.hpp"
#include "platform/storage/path.hpp"
#include "platform/storage/safetensors.hpp"
#include "runtime/train/checkpoint/store.hpp"
#include "runtime/train/weights/config.hpp"
#include "runtime/train/weights/export.hpp"

namespace ringside {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

constexpr std::array kTokenizerFiles{
    "tokenizer.json",  "tokenizer_config.json",   "vocab.json",       "merges.txt", "vocab.txt",
    "tokenizer.model", "special_tokens_map.json", "added_tokens.json"};

bool is_there(const fs::path& path) { return storage::status_of(path).exists; }

/// Calls `read`, and puts the file's name to any fault of its JSON.
template <class Read>
auto reading(const fs::path& file, Read read) {
  try {
    return base::with_error_context([&] { return base::printable(file.native()); }, read);
  } catch (const json::exception& error) {
    throw InputError(
        fmt::format("{} cannot be used: {}", base::printable(file.native()), base::excerpt(error.what(), 200)));
  }
}

json object_in(const fs::path& file) {
  const Buffer bytes = storage::map_file(file);
  return reading(file, [&] { return json(base::parse_json(storage::view_of(bytes)).get<json::object_t>()); });
}

[[noreturn]] void refuse_pickle(const fs::path& file) {
  throw InputError(fmt::format(
      "{} is a pickle, which Ringside never reads: convert it with safetensors.torch.save_file(torch.load(FILE), NEW)",
      base::printable(file.native())));
}

bool is_pickle(const fs::path& file) {
  return base::is_among(file.extension().native(), std::array{".bin", ".pt", ".pth", ".ckpt"});
}

/// The safetensors files that make up the model in a folder.
std::set<fs::path> files_of_model(const fs::path& folder) {
  if (is_there(folder / train::kModelFile)) return {folder / train::kModelFile};
  std::set<fs::path> files;
  if (const fs::path index = folder / "model.safetensors.index.json"; is_there(index)) {
    const json listed = object_in(index);
    reading(index, [&] {
      for (const json& name : listed.at("weight_map"))
        files.insert(folder / fs::path(name.get<std::string>()).filename());
    });
    return files;
  }
  const std::vector<std::string> names = storage::entries_of(folder);
  for (const fs::path name : names) {
    if (name.extension() == ".safetensors") files.insert(folder / name);
  }
  if (files.size() == 1) return files;
  const std::string name = base::printable(folder.native());
  if (!files.empty()) throw InputError(fmt::format("{} has several safetensors files: name one", name));
  if (is_there(folder / "snapshots"))
    throw InputError(fmt::format("{} is the hub's cache of a model: name one of the folders in its snapshots", name));
  for (const std::string& entry : names) {
    if (is_pickle(entry)) refuse_pickle(folder / entry);
  }
  throw InputError(fmt::format("{} has no {}, and no checkpoint", name, train::kModelFile));
}

}  // namespace

struct Weights::Contents {
  explicit Contents(const fs::path& given) : path(given) {
    storage::begin_opening(given);
    if (const storage::PathStatus status = storage::status_of(given); !status.exists) {
      if (storage::is_remote(given) || status.problem != std::strerror(ENOENT))
        throw InputError(
            fmt::format("there are no weights at {}: {}", base::printable(given.native()), status.problem));
      throw InputError(fmt::format(
          "there are no weights at {0}. If that is a model on Hugging Face's hub, get it with 'hf download {0} "
          "--local-dir FOLDER'",
          base::printable(given.native())));
    }
    if (is_pickle(given) && !storage::status_of(given).is_folder) refuse_pickle(given);
    // Only a file with the usual name belongs with what lies beside it.
    const fs::path parent = given.has_parent_path() ? given.parent_path() : ".";
    const bool is_checkpoints =
        given.filename() == train::CheckpointStore::kWeightsFile && is_there(parent / "state.json");
    if (storage::status_of(given).is_folder) {
      if (is_there(given / train::kModelFile) || !add_checkpoint(given)) add_model(given, files_of_model(given));
    } else if (is_checkpoints) {
      add_checkpoint(parent);
    } else if (given.filename() == train::kModelFile) {
      add_model(parent, {given});
    } else {
      add_tensors(given, storage::map_file(given));
    }
    // What DDP and torch.compile put before every name.
    for (const std::string_view prefix : {"module.", "_orig_mod.", "module."}) {
      if (!std::ranges::all_of(tensors, [&](const NamedTensor& one) { return one.name.starts_with(prefix); })) continue;
      for (NamedTensor& tensor : tensors) tensor.name.erase(0, prefix.size());
    }
    if (tensors.empty()) throw InputError(base::printable(path.native()) + " holds no tensors");
    for (const NamedTensor& tensor : tensors) {
      if (!by_name.emplace(tensor.name, &tensor).second)
        throw InputError(fmt::format("{} has {} twice", base::printable(path.native()), base::excerpt(tensor.name)));
    }
    config_text = config.dump();
  }

  void add_tensors(const fs::path& file, Buffer mapping) {
    files.push_back(file);
    const std::string_view bytes = storage::view_of(mappings.emplace_back(std::move(mapping)));
    if (bytes.starts_with("version https://git-lfs"))
      throw InputError(base::printable(file.native()) + " is only Git LFS's pointer: run 'git lfs pull' there");
    for (NamedTensor& tensor : reading(file, [&] { return storage::read_safetensors(bytes); }))
      tensors.push_back(std::move(tensor));
  }

  bool add_checkpoint(const fs::path& folder) {
    std::optional<train::CheckpointStore::Loaded> checkpoint = train::CheckpointStore::open_for_weights(folder);
    if (!checkpoint) return false;
    path = checkpoint->folder;
    config = checkpoint->state.value("config", json::object());
    files.push_back(path / "state.json");
    add_tensors(path / train::CheckpointStore::kWeightsFile,
                std::move(checkpoint->files[train::CheckpointStore::kWeightsFile]));
    constexpr std::string_view kPrefix = train::CheckpointStore::kCompanionPrefix;
    for (const auto& [name, bytes] : checkpoint->files) {
      if (name.starts_with(kPrefix)) companions[name.substr(kPrefix.size())] = storage::view_of(bytes);
    }
    return true;
  }

  void add_model(const fs::path& folder, const std::set<fs::path>& parts) {
    for (const fs::path& file : parts) add_tensors(file, storage::map_file(file));
    if (is_there(folder / train::kConfigFile)) config = object_in(files.emplace_back(folder / train::kConfigFile));
    const auto keep = [&](const char* name) {
      if (is_there(folder / name))
        companions[name] = storage::view_of(storage::map_file(files.emplace_back(folder / name)));
    };
    std::ranges::for_each(kTokenizerFiles, keep);
    keep("generation_config.json");
  }

  fs::path path;
  std::vector<fs::path> files;
  std::vector<Buffer> mappings;
  std::vector<NamedTensor> tensors;
  std::map<std::string, const NamedTensor*> by_name;
  json config = json::object();
  std::string config_text;
  std::map<std::string, std::string> companions;
};

Weights::Weights(const fs::path& path) : contents_(std::make_shared<Contents>(path)) {}

const fs::path& Weights::path() const { return contents_->path; }
const std::vector<NamedTensor>& Weights::tensors() const { return contents_->tensors; }
const std::vector<fs::path>& Weights::files() const { return contents_->files; }
const std::string& Weights::config() const { return contents_->config_text; }
const std::map<std::string, std::string>& Weights::companions() const { return contents_->companions; }

const NamedTensor* Weights::find(const std::string& name) const {
  const auto found = contents_->by_name.find(name);
  return found == contents_->by_name.end() ? nullptr : found->second;
}

std::string Weights::transform() const {
  constexpr std::size_t kImageNetClasses = 1000;
  const NamedTensor* head = find("fc.bias");
  if (contents_->config.empty() && head != nullptr && head->spec.elements() == kImageNetClasses) return "imagenet-eval";
  return reading(path(), [&] { return train::transform_in(contents_->config); });
}

std::vector<std::string> Weights::class_names() const {
  const json names = contents_->config.value("label_names", json());
  return reading(path(),
                 [&] { return names.is_array() ? names.get<std::vector<std::string>>() : std::vector<std::string>(); });
}

/// GPT-2's vocabulary is its tokenizer's, even where the files have been left behind.
bool Weights::has_tokenizer() const {
  constexpr std::size_t kGpt2Vocabulary = 50'257;
  if (std::ranges::any_of(kTokenizerFiles, [&](const char* name) { return companions().contains(name); })) return true;
  if (const json::json_pointer bytes("/ringside/tokens_are_bytes"); contents_->config.contains(bytes))
    return contents_->config[bytes] == false && contents_->config.value("vocab_size", json()) > 256;
  const NamedTensor* embedding = find("wte.weight") != nullptr ? find("wte.weight") : find("transformer.wte.weight");
  return embedding != nullptr && !embedding->spec.shape.empty() && embedding->spec.shape.front() >= kGpt2Vocabulary;
}

}  // namespace ringside
