#pragma once

// Finds the tokens in each kind of file.

#include <cstddef>
#include <optional>
#include <string_view>

#include <ringside/dataset.hpp>

namespace ringside::pipeline {

/// Little-endian integers, one after another.
struct Tokens {
  std::string_view bytes;
  std::size_t width = 1;
  bool is_signed = false;

  [[nodiscard]] std::size_t count() const { return bytes.size() / width; }
};

constexpr std::string_view kMegatronMagic{"MMIDIDX\0\0", 9};

bool is_llmc(std::string_view file);
/// Whether the start of a file has next to no control characters.
bool is_text(std::string_view file);

/// Throws unless the file is plain text.
Tokens text_tokens(std::string_view file);
Tokens llmc_tokens(std::string_view file);
/// All the documents, one after another.
Tokens megatron_tokens(std::string_view index, std::string_view file);
/// Tokens with no header, as nanoGPT writes them. `width` is 0 if the user gave none.
Tokens bare_tokens(std::string_view file, std::size_t width);
/// Throws unless the file is a .npy array of one row of integers.
Tokens npy_tokens(std::string_view file);

/// Writes all but the last of two or more tokens as the input, and all but the first as the target. If the sample has
/// room for more, the input is padded with zeros and the target with `kIgnoredTarget`.
void write_sequence(const Tokens& tokens, const Sample& sample);

/// The "vocab_size" in nanoGPT's meta.pkl. The pickle is searched, and never run.
std::optional<std::size_t> pickled_vocabulary(std::string_view file);

}  // namespace ringside::pipeline
