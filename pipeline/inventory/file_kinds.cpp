#include "pipeline/inventory/file_kinds.hpp"

#include <fmt/format.h>

#include "pipeline/file_names.hpp"
#include "pipeline/formats/foreign.hpp"
#include "pipeline/formats/formats.hpp"
#include "pipeline/formats/json_lines.hpp"
#include "pipeline/formats/token_files.hpp"
#include "pipeline/image/codecs.hpp"
#include "pipeline/inventory/set_names.hpp"
#include "platform/base/bytes.hpp"
#include "platform/storage/gzip.hpp"
#include "platform/storage/npy.hpp"
#include "platform/storage/npz.hpp"
#include "platform/storage/path.hpp"
#include "platform/storage/tar.hpp"

namespace ringside::pipeline {
namespace {

using namespace std::string_view_literals;

constexpr std::array kFormatNames{"images"sv, "shards"sv, "arrays"sv, "idx"sv,     "cifar"sv,
                                  "tokens"sv, "text"sv,   "jsonl"sv,  "parquet"sv, "arrow"sv};

constexpr std::array kNoteEndings{"md"sv,  "rst"sv,  "html"sv, "pdf"sv,  "bib"sv, "py"sv,  "sh"sv,  "ipynb"sv, "log"sv,
                                  "out"sv, "yaml"sv, "yml"sv,  "toml"sv, "ini"sv, "cfg"sv, "md5"sv, "sha256"sv};
constexpr std::array kTableEndings{"csv"sv, "tsv"sv, "json"sv, "xml"sv, "mat"sv, "pkl"sv, "zip"sv};

bool has_idx_name(std::string_view name) {
  return name.find("images") != std::string_view::npos || name.find("labels") != std::string_view::npos;
}

Kind by_header(std::string_view start, std::string_view name) {
  // Bare tokens and text have no header, and may start like any short one.
  const bool bare = name.ends_with(".bin") || name.ends_with(".txt");
  if (start.starts_with(storage::kNpyMagic)) return Kind::kArrays;
  if (start.starts_with("PAR1\x15")) return Kind::kParquet;
  if (start.starts_with("ARROW1\0\0"sv)) return Kind::kArrow;
  if (is_llmc(start)) return Kind::kTokens;
  if (storage::is_tar(start)) return Kind::kShards;
  if (is_idx(start) && (has_idx_name(name) || !bare)) return Kind::kIdx;
  return image_format(start) != ImageFormat::kNone && !bare ? Kind::kImages : Kind::kUnknown;
}

/// For a file whose header is damaged, or that has none. Its reader then says what is wrong with it.
Kind by_name(std::string_view name) {
  const std::string ending = ending_of(name);
  if (ending == "npy") return Kind::kArrays;
  if (ending == "tar" || ending == "tgz" || name.ends_with(".tar.gz")) return Kind::kShards;
  if (ending == "jsonl" || ending == "ndjson") return Kind::kJsonLines;
  if (ending == "parquet" || ending == "pq") return Kind::kParquet;
  if (ending == "arrow" || ending == "arrows" || ending == "feather") return Kind::kArrow;
  if (base::is_among(ending, kTableEndings)) return Kind::kTable;
  if (has_idx_name(name) && (ending.empty() || name.find("ubyte") != std::string_view::npos)) return Kind::kIdx;
  if (ending == "bin" && (name.starts_with("data_batch") || name.starts_with("test_batch"))) return Kind::kCifar;
  return has_image_ending(name) ? Kind::kImages : Kind::kUnknown;
}

/// Each look into an object takes a request, so there a usual ending is believed. Its reader checks it.
Kind kind_of_object(const std::string& name, std::size_t size) {
  if (name.ends_with(".json")) return Kind::kUnknown;
  if (by_name(name) != Kind::kUnknown) return by_name(name);
  if (name.ends_with(".txt")) return Kind::kText;
  const bool may_be_cifar = size % kCifar10Record == 0 || size % kCifar100Record == 0;
  return name.ends_with(".bin") && !may_be_cifar ? Kind::kTokens : Kind::kUnknown;
}

/// What has no header is known by its content. Of an object, only a start of whole CIFAR records is fetched.
Kind by_content(const storage::File& file, const std::string& path, const std::string& name) {
  constexpr std::size_t kEnough = 256;
  std::string start;
  if (storage::is_remote(path))
    file.read(0, kEnough * (file.size() % kCifar100Record == 0 ? kCifar100Record : kCifar10Record), start);
  const Buffer mapping = storage::is_remote(path) ? Buffer() : file.map();
  const std::string_view content = storage::is_remote(path) ? start : storage::view_of(mapping);
  if (name.ends_with(".json")) return has_several_json_lines(content) ? Kind::kJsonLines : Kind::kTable;
  if (cifar_record_bytes(content) != 0) return Kind::kCifar;
  if (is_text(content)) return is_json_lines(content) ? Kind::kJsonLines : Kind::kText;
  return name.ends_with(".bin") && !content.empty() ? Kind::kTokens : Kind::kUnknown;
}

}  // namespace

std::string_view name_of(Kind format) { return kFormatNames.at(static_cast<std::size_t>(format)); }

std::optional<Kind> parse_format(std::string_view name) {
  if (name.empty()) return std::nullopt;
  const std::string lower = base::lower_case(name);
  if (lower == "webdataset" || lower == "tar") return Kind::kShards;
  if (lower == "npy" || lower == "npz") return Kind::kArrays;
  const auto* found = std::ranges::find(kFormatNames, lower);
  if (found != kFormatNames.end()) return static_cast<Kind>(found - kFormatNames.begin());
  throw InputError(
      fmt::format("there is no format '{}': --format takes {}", base::excerpt(name), fmt::join(kFormatNames, ", ")));
}

bool is_own_output(std::string_view name) {
  return name == "state.json" || name == "weights.safetensors" || name == "optimizer.safetensors" ||
         name == "metrics.jsonl" || name.starts_with("events.out.tfevents.");
}

Kind kind_in_folder(const std::string& folder, std::string_view name) {
  const std::string ending = ending_of(name);
  // Megatron keeps the order of its samples in arrays beside the tokens, and `datasets` what `map` has made.
  const bool is_cache = name.find("_indexmap_") != std::string_view::npos ||
                        name.find("GPTDataset") != std::string_view::npos ||
                        (name.starts_with("cache-") && ending == "arrow");
  if (is_cache) return Kind::kNote;
  if (ending == "npy" || ending == "npz") return Kind::kArrays;
  if (base::is_among(ending, kNoteEndings) || is_note_by_name(name) || is_own_output(name) || name == "meta.pkl")
    return Kind::kNote;
  if (ending == "txt") return Kind::kText;
  if (ending != "json" && base::is_among(ending, kTableEndings)) return Kind::kTable;
  Kind kind = by_name(base::lower_case(name));
  if (kind == Kind::kParquet || kind == Kind::kArrow) return kind;
  try {
    kind = kind_of(join_path(folder, name));
  } catch (const InputError&) {
    // Its reader will say what is wrong.
  }
  if (ending == "json" && kind != Kind::kJsonLines && !SetName(name).is_training()) return Kind::kNote;
  return ending == "idx" && kind != Kind::kIdx && kind != Kind::kTokens ? Kind::kNote : kind;  // A shard's index.
}

Kind kind_of(const std::string& path) {
  constexpr std::size_t kLongestHeader = 512;
  const std::string name = base::lower_case(file_name(path));
  if (storage::has_npz_ending(name)) return Kind::kArrays;
  const storage::File file(path);
  if (storage::is_remote(path) && kind_of_object(name, file.size()) != Kind::kUnknown)
    return kind_of_object(name, file.size());
  std::string start;
  file.read(0, 8 * kLongestHeader, start);
  if (megatron_index_of(path) || start.starts_with(kMegatronMagic)) return Kind::kTokens;
  const bool packed = storage::is_gzip(start) && !name.ends_with(".bin");
  try {
    const Kind kind = by_header(packed ? storage::view_of(storage::gunzip(start, kLongestHeader, path)) : start, name);
    if (kind == Kind::kIdx || kind == Kind::kShards) return kind;  // Only these may be gzipped.
    if (!packed && kind != Kind::kUnknown) return kind;
  } catch (const InputError&) {
    return has_idx_name(name) && by_name(name) == Kind::kUnknown ? Kind::kIdx : by_name(name);
  }
  if (packed) return by_name(name);
  if (advice_on(start) != nullptr) return Kind::kUnknown;
  return by_name(name) != Kind::kUnknown && !name.ends_with(".json") ? by_name(name) : by_content(file, path, name);
}

std::string why_unreadable(const std::string& path) {
  std::string start;
  try {
    storage::File(path).read(0, 64, start);
  } catch (const InputError& error) {
    return error.what();
  }
  const char* why = start.empty() ? "it is empty" : advice_on(start);
  if (why == nullptr && base::is_among(ending_of(path), kTableEndings))
    why =
        "such tables are not read: export it as Parquet or JSON Lines, or, to train on its very bytes, name it as "
        "--data with "
        "--format text";
  if (why == nullptr) why = "it is in no known format; if it holds bare tokens, name it .bin or pass --token-bytes";
  return fmt::format("cannot use {} as data: {}", base::printable(path), why);
}

}  // namespace ringside::pipeline
