#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

namespace ringside::report {

/// Quantiles of any number of durations, to half a per cent, in fixed memory.
class Histogram {
 public:
  void add(double seconds) {
    const double bin = std::log(std::max(seconds, kShortest) / kShortest) / kWidth;
    ++counts_[static_cast<std::size_t>(std::min(bin, static_cast<double>(counts_.size() - 1)))];
    ++total_;
  }

  /// The least value that this share of them do not exceed; 0 if there are none.
  [[nodiscard]] double quantile(double share) const {
    double seen = 0;
    for (std::size_t bin = 0; bin < counts_.size() && total_ != 0; ++bin) {
      seen += static_cast<double>(counts_[bin]);
      if (seen >= share * static_cast<double>(total_))
        return kShortest * std::exp((static_cast<double>(bin) + 0.5) * kWidth);
    }
    return 0;
  }

 private:
  static constexpr double kShortest = 1e-6;
  static constexpr double kWidth = 0.01;

  std::vector<std::uint64_t> counts_ = std::vector<std::uint64_t>(2500);
  std::uint64_t total_ = 0;
};

}  // namespace ringside::report
