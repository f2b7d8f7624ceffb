#include "pipeline/inventory/set_names.hpp"

#include <fmt/format.h>

#include <cctype>

#include "platform/base/bytes.hpp"

namespace ringside::pipeline {
namespace {

constexpr std::array<std::pair<std::string_view, Split>, 12> kSplitWords{{
    {"train", Split::kTraining},
    {"training", Split::kTraining},
    {"trainval", Split::kTraining},
    {"val", Split::kVal},
    {"valid", Split::kValid},
    {"validation", Split::kValidation},
    {"dev", Split::kDev},
    {"eval", Split::kEval},
    {"evaluation", Split::kEval},
    {"test", Split::kTest},
    {"testing", Split::kTest},
    {"t10k", Split::kTest},
}};
constexpr std::array kInputWords{"x", "input", "inputs", "image", "images", "imgs", "features", "data"};
constexpr std::array kTargetWords{"y", "target", "targets", "label", "labels"};
/// Words that say nothing about which set it is.
constexpr std::array kFillers{"set", "gz",    "tgz",     "tar",   "npy", "npz",  "bin",
                              "txt", "jsonl", "parquet", "arrow", "idx", "ubyte"};

bool is_number(std::string_view word) { return std::isdigit(static_cast<unsigned char>(word.front())) != 0; }

Split split_named(std::string_view word) {
  for (const auto& [name, split] : kSplitWords) {
    if (name == word) return split;
  }
  return Split::kNone;
}

/// The length of the first word in a run of letters: "xtrain", "valset" and "MNISTTrain" have two words each.
std::size_t first_word(std::string_view letters) {
  const std::string lower = base::lower_case(letters);
  if (split_named(lower) != Split::kNone) return lower.size();
  const auto is_usual = [](std::string_view word) {
    return word == "set" || base::is_among(word, kInputWords) || base::is_among(word, kTargetWords);
  };
  const std::string_view both = lower;
  for (const auto& [word, split] : kSplitWords) {
    if (both.starts_with(word) && is_usual(both.substr(word.size()))) return word.size();
    if (both.ends_with(word) && is_usual(both.substr(0, both.size() - word.size()))) return both.size() - word.size();
  }
  const auto is_capital = [&](std::size_t at) { return lower[at] != letters[at]; };
  for (std::size_t at = 1; at < lower.size(); ++at) {
    const bool starts_small_letters = at + 1 < lower.size() && !is_capital(at + 1);
    if (is_capital(at) && (!is_capital(at - 1) || starts_small_letters)) return at;
  }
  return lower.size();
}

/// Runs of letters and runs of digits.
std::vector<std::string> words_of(std::string_view name) {
  const std::string lower = base::lower_case(name);
  const auto is_letter = [](char one) { return (one >= 'a' && one <= 'z') || (one & 0x80) != 0; };
  std::vector<std::string> words;
  for (std::size_t start = 0, end = 0; start < name.size(); start = std::max(end, start + 1)) {
    end = std::min(lower.find_first_not_of("0123456789", start), name.size());
    if (lower.compare(start, 4, "t10k") == 0) {
      end = start + 4;
    } else if (is_letter(lower[start])) {
      while (end < name.size() && is_letter(lower[end])) ++end;
      end = start + first_word(name.substr(start, end - start));
    }
    if (end > start) words.push_back(lower.substr(start, end - start));
  }
  return words;
}

/// Hugging Face's hub may follow "-of-00004" with a hash that differs from file to file.
std::string without_hash(std::string_view name) {
  constexpr std::size_t kHashDigits = 16;
  const std::size_t dot = name.rfind('.');
  const std::size_t dash = name.rfind('-', dot);
  if (name.find("-of-") >= dash || dash == std::string_view::npos || dot - dash != kHashDigits + 1 ||
      name.find_first_not_of("0123456789abcdef", dash + 1) != dot)
    return std::string(name);
  return std::string(name).erase(dash, dot - dash);
}

}  // namespace

SetName::SetName(std::string_view name) {
  std::vector<std::string> words = words_of(without_hash(name));
  if (words.size() > 2 && words[0] == "data" && words[1] == "batch") words[0] = "train";  // CIFAR's.
  for (std::size_t at = 0; at < words.size(); ++at) {
    if (const Split named = split_named(words[at]); named != Split::kNone) {
      split_ = split_ == Split::kNone ? named : std::min(split_, named);
      before_split_ = words_.size();
    } else if (!base::is_among(words[at], kFillers) && (at == 0 || words[at - 1] != "idx" || !is_number(words[at]))) {
      words_.push_back(words[at]);
    }
  }
}

std::string SetName::rest() const { return fmt::format("{}", fmt::join(words_, " ")); }

/// A number between a word and the split's is a part of the set's name, as in "cifar100-train".
std::string SetName::series() const {
  std::vector<std::string_view> kept;
  for (std::size_t at = 0; at < words_.size(); ++at) {
    if (!is_number(words_[at]) || (!kept.empty() && at < before_split_)) kept.emplace_back(words_[at]);
  }
  return fmt::format("{}", fmt::join(kept, " "));
}

std::pair<Role, std::string> SetName::role() const {
  std::vector<std::string> others = words_;
  const bool is_target = std::erase_if(others, [](auto& word) { return base::is_among(word, kTargetWords); }) != 0;
  const bool is_input = std::erase_if(others, [](auto& word) { return base::is_among(word, kInputWords); }) != 0;
  const Role unless_target = is_input ? Role::kInput : Role::kNone;
  return {is_target ? Role::kTarget : unless_target, fmt::format("{}", fmt::join(others, " "))};
}

}  // namespace ringside::pipeline
