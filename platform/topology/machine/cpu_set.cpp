#include "platform/topology/machine/cpu_set.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include "platform/base/text.hpp"

namespace ringside::topology {

CpuSet::CpuSet(std::initializer_list<int> cpus) {
  for (const int cpu : cpus) insert(cpu);
}

std::optional<CpuSet> CpuSet::parse_list(std::string_view text) {
  CpuSet set;
  if (base::trim(text).empty()) return set;
  std::vector<std::pair<int, int>> ranges;
  for (const std::string_view item : base::split(text, ',')) {
    const auto ends = base::split(base::trim(item), '-');
    const auto first = base::parse_integer(ends.front());
    const auto last = base::parse_integer(ends.back());
    if (ends.size() > 2 || !first || !last || *first > *last || *last >= kMaxCpus) return std::nullopt;
    ranges.emplace_back(*first, *last);
  }
  std::ranges::sort(ranges);
  for (const auto& [first, last] : ranges) {
    for (int cpu = set.empty() ? first : std::max(first, set.cpus_.back() + 1); cpu <= last; ++cpu) set.insert(cpu);
  }
  return set;
}

std::optional<CpuSet> CpuSet::parse_mask(std::string_view text) {
  constexpr std::size_t kWordBits = 32;
  const auto words = base::split(base::trim(text), ',');
  CpuSet set;
  for (std::size_t index = 0; index < words.size(); ++index) {
    std::string_view word = words[words.size() - 1 - index];
    if (word.starts_with("0x") || word.starts_with("0X")) word.remove_prefix(2);
    if (words.size() > 1 ? word.size() > kWordBits / 4 : word.empty()) return std::nullopt;
    for (std::size_t digit = 0; digit < word.size(); ++digit) {
      const auto bits = base::parse_integer<unsigned>(word.substr(word.size() - 1 - digit, 1), 16);
      const std::size_t lowest = index * kWordBits + digit * 4;
      if (!bits || lowest >= kMaxCpus) return std::nullopt;
      for (unsigned bit = 0; bit < 4; ++bit) {
        if ((*bits >> bit & 1U) != 0) set.insert(static_cast<int>(lowest + bit));
      }
    }
  }
  return set;
}

CpuSet CpuSet::from_words(std::span<const unsigned long> words) {
  constexpr int kWordBits = 8 * sizeof(unsigned long);
  CpuSet set;
  for (int bit = 0; bit < kWordBits * std::ssize(words); ++bit) {
    if ((words[bit / kWordBits] >> (bit % kWordBits) & 1U) != 0) set.insert(bit);
  }
  return set;
}

void CpuSet::insert(int cpu) {
  const auto at = std::ranges::lower_bound(cpus_, cpu);
  if (at == cpus_.end() || *at != cpu) cpus_.insert(at, cpu);
}

bool CpuSet::contains(int cpu) const { return std::ranges::binary_search(cpus_, cpu); }

bool CpuSet::includes(const CpuSet& other) const { return std::includes(begin(), end(), other.begin(), other.end()); }

bool CpuSet::intersects(const CpuSet& other) const {
  if (size() > other.size()) return other.intersects(*this);
  if (empty() || cpus_.back() < other.first() || other.cpus_.back() < first()) return false;
  return std::any_of(begin(), end(), [&](int cpu) { return other.contains(cpu); });
}

std::string CpuSet::to_string() const {
  std::string text;
  for (std::size_t first = 0; first < size();) {
    std::size_t last = first;
    while (last + 1 < size() && cpus_[last + 1] == cpus_[last] + 1) ++last;
    if (!text.empty()) text += ',';
    text += std::to_string(cpus_[first]);
    if (last > first) text += '-' + std::to_string(cpus_[last]);
    first = last + 1;
  }
  return text;
}

CpuSet CpuSet::operator&(const CpuSet& other) const {
  CpuSet result;
  std::set_intersection(begin(), end(), other.begin(), other.end(), std::back_inserter(result.cpus_));
  return result;
}

CpuSet CpuSet::operator|(const CpuSet& other) const {
  CpuSet result;
  std::set_union(begin(), end(), other.begin(), other.end(), std::back_inserter(result.cpus_));
  return result;
}

CpuSet CpuSet::operator-(const CpuSet& other) const {
  CpuSet result;
  std::set_difference(begin(), end(), other.begin(), other.end(), std::back_inserter(result.cpus_));
  return result;
}

}  // namespace ringside::topology
