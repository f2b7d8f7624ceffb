#include "pipeline/inventory/set_names.hpp"

#include <fmt/format.h>

#include <cctype>

#include "pipeline/bytes.hpp"

namespace ringside {
namespace {

constexpr std::array<std::pair<std::string_view, Split>, 15> kSplitWords{{
    {"train", Split::kTraining},
    {"training", Split::kTraining},
    {"trainset", Split::kTraining},
    {"trainval", Split::kTraining},
    {"val", Split::kVal},
    {"valset", Split::kVal},
    {"valid", Split::kValid},
    {"validation", Split::kValidation},
    {"dev", Split::kDev},
    {"eval", Split::kEval},
    {"evaluation", Split::kEval},
    {"test", Split::kTest},
    {"testing", Split::kTest},
    {"testset", Split::kTest},
    {"t10k", Split::kTest},
}};
constexpr std::array kInputWords{"x", "input", "inputs", "image", "images", "imgs", "features", "data"};
constexpr std::array kTargetWords{"y", "target", "targets", "label", "labels"};
constexpr std::array kEndings{"gz", "tgz", "tar", "npy", "npz", "bin", "txt", "jsonl", "idx", "ubyte"};

bool is_number(std::string_view word) { return std::isdigit(static_cast<unsigned char>(word.front())) != 0; }

/// Runs of letters and runs of digits. A capital after a small letter starts a word too.
std::vector<std::string> words_of(std::string_view name) {
  const std::string lower = lower_case(name);
  const auto is_letter = [&](std::size_t at) {
    return (lower[at] >= 'a' && lower[at] <= 'z') || (lower[at] & 0x80) != 0;
  };
  const auto is_capital = [&](std::size_t at) { return lower[at] != name[at]; };
  std::vector<std::string> words;
  for (std::size_t start = 0, end = 0; start < name.size(); start = std::max(end, start + 1)) {
    end = std::min(lower.find_first_not_of("0123456789", start), name.size());
    if (lower.compare(start, 4, "t10k") == 0) {
      end = start + 4;
    } else if (is_letter(start)) {
      for (++end; end < name.size() && is_letter(end) && (!is_capital(end) || is_capital(end - 1));) ++end;
    }
    if (end > start) words.push_back(lower.substr(start, end - start));
  }
  return words;
}

}  // namespace

SetName::SetName(std::string_view name) {
  std::vector<std::string> words = words_of(name);
  if (words.size() > 2 && words[0] == "data" && words[1] == "batch") words[0] = "train";  // CIFAR's.
  for (std::size_t at = 0; at < words.size(); ++at) {
    const auto* known =
        std::find_if(kSplitWords.begin(), kSplitWords.end(), [&](auto& one) { return one.first == words[at]; });
    if (known != kSplitWords.end()) {
      split_ = split_ == Split::kNone ? known->second : std::min(split_, known->second);
      before_split_ = words_.size();
    } else if (!is_among(words[at], kEndings) && (at == 0 || words[at - 1] != "idx" || !is_number(words[at]))) {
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
  const bool is_target = std::erase_if(others, [](auto& word) { return is_among(word, kTargetWords); }) != 0;
  const bool is_input = std::erase_if(others, [](auto& word) { return is_among(word, kInputWords); }) != 0;
  const Role unless_target = is_input ? Role::kInput : Role::kNone;
  return {is_target ? Role::kTarget : unless_target, fmt::format("{}", fmt::join(others, " "))};
}

}  // namespace ringside
