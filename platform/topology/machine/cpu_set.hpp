#pragma once

#include <cstddef>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ringside::topology {

/// A set of the operating system's CPU numbers, in ascending order. It also serves for NUMA node numbers.
class CpuSet {
 public:
  /// Linux itself stops at 8,192.
  static constexpr int kMaxCpus = 1 << 16;

  CpuSet() = default;
  CpuSet(std::initializer_list<int> cpus);

  /// Reads Linux's list form, "0-23,48-71". Empty if the text is anything else.
  static std::optional<CpuSet> parse_list(std::string_view text);
  /// Reads a hexadecimal mask: one number, or 32-bit words between commas with the highest first.
  static std::optional<CpuSet> parse_mask(std::string_view text);
  /// Reads a bit mask as the kernel and NVML fill it in, with the lowest word first.
  static CpuSet from_words(std::span<const unsigned long> words);

  void insert(int cpu);
  [[nodiscard]] bool contains(int cpu) const;
  [[nodiscard]] bool includes(const CpuSet& other) const;
  [[nodiscard]] bool intersects(const CpuSet& other) const;
  [[nodiscard]] bool empty() const { return cpus_.empty(); }
  [[nodiscard]] std::size_t size() const { return cpus_.size(); }
  [[nodiscard]] int first() const { return cpus_.front(); }
  [[nodiscard]] int last() const { return cpus_.back(); }
  [[nodiscard]] auto begin() const { return cpus_.begin(); }
  [[nodiscard]] auto end() const { return cpus_.end(); }
  /// In Linux's list form.
  [[nodiscard]] std::string to_string() const;

  CpuSet operator&(const CpuSet& other) const;
  CpuSet operator|(const CpuSet& other) const;
  CpuSet operator-(const CpuSet& other) const;
  CpuSet& operator|=(const CpuSet& other) { return *this = *this | other; }
  bool operator==(const CpuSet&) const = default;

 private:
  std::vector<int> cpus_;
};

}  // namespace ringside::topology
