#include <algorithm>
#include <cmath>
#include <numbers>

#include <ringside/optimizer.hpp>

namespace ringside {

double Schedule::factor(std::uint64_t step, int world_size) const {
  const double peak = scaling == Scaling::kLinear       ? world_size
                      : scaling == Scaling::kSquareRoot ? std::sqrt(world_size)
                                                        : 1;
  if (step < warmup_steps) return peak * static_cast<double>(step + 1) / static_cast<double>(warmup_steps);
  if (decay == Decay::kNone || decay_steps == 0) return peak;
  step -= warmup_steps;
  const std::uint64_t drops = step / decay_steps;
  if (decay == Decay::kStep) return peak * std::pow(decay_factor, static_cast<double>(drops));
  return peak *
         (1 +
          std::cos(std::numbers::pi * std::min(1.0, static_cast<double>(step) / static_cast<double>(decay_steps)))) /
         2;
}

}  // namespace ringside
