#include <algorithm>
#include <cmath>
#include <numbers>

#include <ringside/optimizer.hpp>

namespace ringside {

double Schedule::factor(std::uint64_t step, int world_size) const {
  double peak = 1;
  if (scaling == Scaling::kLinear) peak = world_size;
  if (scaling == Scaling::kSquareRoot) peak = std::sqrt(world_size);
  if (step < warmup_steps) return peak * static_cast<double>(step + 1) / static_cast<double>(warmup_steps);
  if (decay == Decay::kNone || decay_steps == 0) return peak;
  step -= warmup_steps;
  const std::uint64_t drops = step / decay_steps;
  if (decay == Decay::kStep) return peak * std::max(floor, std::pow(decay_factor, static_cast<double>(drops)));
  const double done = std::min(1.0, static_cast<double>(step) / static_cast<double>(decay_steps));
  const double left = decay == Decay::kLinear ? 1 - done : (1 + std::cos(std::numbers::pi * done)) / 2;
  return peak * (floor + (1 - floor) * left);
}

}  // namespace ringside
