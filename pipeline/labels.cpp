#include "pipeline/labels.hpp"

#include <fmt/core.h>

#include "platform/base/bytes.hpp"

namespace ringside::pipeline {
namespace {

/// The first of these int64 values that is not in [0, limit).
std::optional<std::int64_t> first_beyond(std::span<const std::byte> values, std::size_t limit, bool may_ignore) {
  const auto* bytes = reinterpret_cast<const char*>(values.data());
  // The top bit is set by a negative value or by one that is too large. This form vectorises.
  std::uint64_t faults = 0;
  for (std::size_t at = 0; at < values.size(); at += sizeof(std::int64_t)) {
    const auto value = base::load<std::uint64_t>(bytes + at);
    faults |= value | (limit - 1 - value);
  }
  if (faults >> 63U == 0) return std::nullopt;
  for (std::size_t at = 0; at < values.size(); at += sizeof(std::int64_t)) {
    const auto value = base::load<std::int64_t>(bytes + at);
    if (static_cast<std::uint64_t>(value) >= limit && !(may_ignore && value == kIgnoredTarget)) return value;
  }
  return std::nullopt;
}

}  // namespace

void check_labels(const Dataset& data, std::size_t index, std::span<const std::byte> target, std::size_t classes) {
  if (const auto label = first_beyond(target, classes, target.size() > sizeof(std::int64_t)))
    throw InputError(
        fmt::format("{} has label {}, but the data set has {} classes", data.name(index), *label, classes));
}

void check_tokens(const Dataset& data, std::size_t index, std::span<const std::byte> tokens, std::size_t vocabulary,
                  bool are_targets) {
  if (const auto token = first_beyond(tokens, vocabulary, are_targets)) {
    throw InputError(
        fmt::format("{} has the token {}, which is not in a vocabulary of {}: pass the true size as "
                    "--vocabulary, or the tokens' width as --token-bytes",
                    data.name(index), *token, vocabulary));
  }
}

}  // namespace ringside::pipeline
