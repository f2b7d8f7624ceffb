#include "pipeline/formats/token_files.hpp"

#include <fmt/core.h>

#include "pipeline/formats/foreign.hpp"
#include "pipeline/formats/json_lines.hpp"
#include "platform/base/bytes.hpp"
#include "platform/storage/npy.hpp"

namespace ringside::pipeline {
namespace {

constexpr std::int32_t kLlmcNarrow = 20240520;
constexpr std::int32_t kLlmcWide = 20240801;
constexpr std::int32_t kLlmcEvaluation = 20240522;

/// Whether a file's start reads well as tokens of this type. Read as 16 bits, most of those would be almost zero.
template <class Wide>
bool looks_like(std::string_view file) {
  constexpr Wide kLargestToken = 1U << 19U;
  const std::size_t count = std::min<std::size_t>(file.size() / sizeof(Wide), 4096);
  bool all_narrow = true;
  bool any_large = false;
  bool any_set = false;
  for (std::size_t index = 0; index < count; ++index) {
    const auto token = base::load<Wide>(&file[sizeof(Wide) * index]);
    if (token >= kLargestToken) return false;
    all_narrow = all_narrow && token <= UINT16_MAX;
    any_large = any_large || (token & UINT16_MAX) > 15;  // A vocabulary of a few letters also has small upper halves.
    any_set = any_set || token != 0;
  }
  return count >= 16 && file.size() % sizeof(Wide) == 0 && (any_large || (all_narrow && any_set));
}

}  // namespace

bool is_llmc(std::string_view file) {
  const std::int32_t magic = file.size() < 4 ? 0 : base::load<std::int32_t>(file.data());
  return magic == kLlmcNarrow || magic == kLlmcWide || magic == kLlmcEvaluation;
}

bool is_text(std::string_view file) {
  file = file.substr(0, std::size_t{1} << 16U);
  const std::size_t controls = std::ranges::count_if(file, [](unsigned char byte) {
    return byte < ' ' && (byte < '\b' || byte > '\r') && byte != '\x1b' && byte != '\x1a';
  });
  return !file.empty() && controls <= file.size() / 1000;
}

Tokens text_tokens(std::string_view file) {
  if (const char* advice = advice_on(file)) throw InputError(advice);
  if (!file.empty() && !is_text(file))
    throw InputError("it is not text: pass --format text to train on its very bytes");
  if (is_json_lines(file))
    throw InputError("it is JSON Lines: name it .jsonl, or pass --format text to train on its very bytes");
  return {file};
}

Tokens llmc_tokens(std::string_view file) {
  constexpr std::size_t kHeaderBytes = 1024;
  const auto magic = base::field<std::int32_t>(file, 0);
  const auto version = base::field<std::int32_t>(file, 4);
  const std::size_t count = base::field<std::uint32_t>(file, 8);
  if (magic == kLlmcEvaluation) throw InputError("it is one of llm.c's evaluation files, which hold no running text");
  if (version != (magic == kLlmcNarrow ? 1 : 7))
    throw InputError(fmt::format("its llm.c header has the unknown version {}", version));
  const std::size_t width = magic == kLlmcNarrow ? 2 : 4;
  const std::size_t bytes = kHeaderBytes + count * width;
  if (file.size() != bytes) {
    throw InputError(fmt::format("it {}: {} tokens need {} bytes, and it has {}",
                                 file.size() < bytes ? "is truncated" : "does not match its header", count, bytes,
                                 file.size()));
  }
  return {file.substr(kHeaderBytes), width};
}

Tokens megatron_tokens(std::string_view index, std::string_view file) {
  constexpr std::size_t kLengthsAt = 34;
  constexpr std::array<std::size_t, 9> kWidths{0, 1, 1, 2, 4, 8, 0, 0, 2};
  if (!index.starts_with(kMegatronMagic) || index.size() < kLengthsAt || base::load<std::uint64_t>(&index[9]) != 1) {
    throw InputError("its .idx file does not have a Megatron header of version 1");
  }
  const std::size_t type = base::load<std::uint8_t>(&index[17]);
  if (type >= kWidths.size() || kWidths[type] == 0)
    throw InputError(fmt::format("its .idx file has the type {}, which is not an integer", type));
  const auto sequences = base::load<std::uint64_t>(&index[18]);
  const auto documents = base::load<std::uint64_t>(&index[26]);
  const std::size_t room = index.size() - kLengthsAt;
  if (sequences > room / 12 || documents > (room - 12 * sequences) / 8) {
    throw InputError(
        fmt::format("its .idx file is truncated: {} bytes cannot list {} sequences", index.size(), sequences));
  }
  const Tokens tokens{file, kWidths[type], type != 1 && type != 8};
  // Only the last sequence is looked at, since the index can be gigabytes long.
  std::uint64_t end = 0;
  if (sequences != 0) {
    const auto last_length = base::load<std::uint32_t>(&index[kLengthsAt + 4 * sequences - 4]);
    end = base::load<std::uint64_t>(&index[kLengthsAt + 12 * sequences - 8]) + last_length * tokens.width;
  }
  if (end != file.size()) {
    throw InputError(fmt::format("it {}: its .idx file lists {} bytes of tokens, and it has {}",
                                 file.size() < end ? "is truncated" : "does not match its index", end, file.size()));
  }
  return tokens;
}

Tokens bare_tokens(std::string_view file, std::size_t width) {
  if (width == 0 && looks_like<std::uint32_t>(file)) {
    throw InputError(fmt::format(
        "it has no header, and its tokens look {0} bytes wide, not 2: pass --token-bytes {0}, or 2 if they are not",
        looks_like<std::uint64_t>(file) ? 8 : 4));
  }
  if (width == 0) width = 2;
  if (file.size() % width != 0) {
    throw InputError(fmt::format(
        "it is truncated, or holds no tokens: {} bytes are not a whole number of {}-byte tokens", file.size(), width));
  }
  return {file, width};
}

Tokens npy_tokens(std::string_view file) {
  const storage::ArrayView array = storage::read_npy(file);
  if (array.shape().size() != 1 || !array.type().is_integer() || array.type().big_endian) {
    throw InputError("only an array of one row of little-endian integers can be cut into sequences");
  }
  return {array.data(), array.type().bytes, array.type().kind == 'i'};
}

void write_sequence(const Tokens& tokens, const Sample& sample) {
  const std::size_t count = tokens.count() - 1;
  const storage::ElementType type{tokens.is_signed ? 'i' : 'u', tokens.width};
  type.convert(tokens.bytes.data(), tokens.width, count, DataType::kInt64, sample.input.data());
  type.convert(&tokens.bytes[tokens.width], tokens.width, count, DataType::kInt64, sample.target.data());
  for (std::size_t at = count * sizeof kIgnoredTarget; at < sample.target.size(); at += sizeof kIgnoredTarget) {
    std::memset(&sample.input[at], 0, sizeof kIgnoredTarget);
    std::memcpy(&sample.target[at], &kIgnoredTarget, sizeof kIgnoredTarget);
  }
}

std::optional<std::size_t> pickled_vocabulary(std::string_view file) {
  constexpr std::string_view kKey = "vocab_size";
  const std::size_t key = file.find(kKey);
  if (key == std::string_view::npos) return std::nullopt;
  file.remove_prefix(key + kKey.size());
  // The key may be memoised, by an opcode of one byte or of two. Then comes an integer of 1, 2 or 4 bytes.
  if (file.starts_with('\x94') || file.starts_with('q'))
    file.remove_prefix(std::min<std::size_t>(file[0] == 'q' ? 2 : 1, file.size()));
  const std::size_t opcode = file.empty() ? std::string_view::npos : std::string_view("KMJ").find(file[0]);
  if (opcode == std::string_view::npos) return std::nullopt;
  std::uint32_t value = 0;
  file.substr(1).copy(reinterpret_cast<char*>(&value), std::size_t{1} << opcode);
  return value == 0 ? std::nullopt : std::optional<std::size_t>(value);
}

}  // namespace ringside::pipeline
