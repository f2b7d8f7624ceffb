#include "runtime/train/optimizer_step.hpp"

#include <fmt/core.h>

#include <cmath>

#include <ringside/error.hpp>

#include "platform/device/backend.hpp"
#include "platform/device/transfer.hpp"

namespace ringside::train {
namespace {

constexpr std::uint64_t kForGood = UINT64_MAX;

void require_not_negative(const char* name, float value) {
  if (!(value >= 0) || std::isinf(value)) throw InputError(fmt::format("{} must be 0 or more, not {}", name, value));
}

void require_fraction(const char* name, float value) {
  if (!(value >= 0 && value < 1)) throw InputError(fmt::format("{} must be from 0 to below 1, not {}", name, value));
}

/// Checks the settings, and returns how many floats of state each weight has.
std::size_t check(const Sgd& sgd) {
  require_not_negative("the momentum", sgd.momentum);
  return 1;
}

std::size_t check(const AdamW& adam) {
  require_fraction("beta1", adam.beta1);
  require_fraction("beta2", adam.beta2);
  if (!std::isnormal(adam.epsilon) || adam.epsilon < 0) {
    throw InputError(fmt::format("epsilon must be above 0, not {}", adam.epsilon));
  }
  return 2;
}

}  // namespace

OptimizerStep::OptimizerStep(Device& device, const Optimizer& optimizer, const TrainerOptions& options, int world_size,
                             const collectives::Layout& layout, std::vector<Treatment> treatments, bool measure)
    : device_(device),
      compute_(device.compute()),
      layout_(layout),
      treatments_(std::move(treatments)),
      optimizer_(optimizer),
      schedule_(options.schedule),
      clip_norm_(options.clip_norm),
      world_size_(world_size),
      rate_ranks_(world_size),
      floats_(layout.floats),
      measure_(measure),
      apart_until_(layout.parameters.size()),
      flag_floats_((layout.parameters.size() + 3) / 4 * 4),
      scalars_(device.allocate(flag_floats_ * sizeof(float) + 2 * sizeof(kernels::StepScalars) +
                               layout.parameters.size() * sizeof(std::uint64_t))),
      squares_(device) {
  std::erase_if(treatments_, [](const Treatment& treatment) { return treatment.frozen; });
  const auto check_all = [](const auto& settings) {
    require_not_negative("the learning rate", settings.learning_rate);
    require_not_negative("the weight decay", settings.weight_decay);
    return check(settings);
  };
  const std::size_t state_floats = floats_ * std::visit(check_all, optimizer);
  require_not_negative("the clipping norm", clip_norm_);
  require_not_negative("the decay factor", static_cast<float>(schedule_.decay_factor));
  if (!(schedule_.floor >= 0 && schedule_.floor <= 1))
    throw InputError(fmt::format("the schedule's floor is a share of the rate, from 0 to 1, not {}", schedule_.floor));
  if (schedule_.decay != Schedule::Decay::kNone && schedule_.decay_steps == 0)
    throw InputError("a schedule that decays needs its decay steps");
  state_ = device.allocate(state_floats * sizeof(float));
  device::launch(compute_, kernels::Fill{state_.data<float>(), 0.0F, state_floats});
  device::launch(compute_, kernels::Fill{scalars_.data<float>(), 0.0F, scalars_.bytes() / sizeof(float)});
}

OptimizerStep::~OptimizerStep() { device::drain(compute_); }

double OptimizerStep::learning_rate(std::uint64_t step) const {
  return std::visit([](const auto& settings) { return settings.learning_rate; }, optimizer_) *
         schedule_.factor(step - 1, rate_ranks_);
}

std::vector<std::pair<std::string, float*>> OptimizerStep::state() const {
  if (std::holds_alternative<Sgd>(optimizer_)) return {{"momentum_buffer", state_.data<float>()}};
  return {{"exp_avg", state_.data<float>()}, {"exp_avg_sq", state_.data<float>() + floats_}};
}

void OptimizerStep::restore(int rate_ranks, const std::vector<std::uint64_t>& steps_missed) {
  rate_ranks_ = rate_ranks;
  device::upload(device_, this->steps_missed(), std::as_bytes(std::span(steps_missed)));
  for (std::size_t parameter = 0; parameter < steps_missed.size(); ++parameter) {
    if (steps_missed[parameter] != 0) apart_until_[parameter] = kForGood;
  }
}

std::span<float> OptimizerStep::totals(const std::vector<bool>& has_gradient, std::uint64_t step) {
  auto* absent = scalars_.data<float>();
  device::launch(compute_, kernels::Fill{absent, 0.0F, flag_floats_});
  for (std::size_t first = 0, end = 0; first < has_gradient.size(); first = end + 1) {
    for (end = first; end < has_gradient.size() && !has_gradient[end]; ++end)
      apart_until_[end] = std::max(apart_until_[end], step + 2);
    if (end > first) device::launch(compute_, kernels::Fill{absent + first, 1.0F, end - first});
  }
  return {absent, flag_floats_ + kernels::StepScalars::kSummed};
}

void OptimizerStep::retire(const kernels::StepScalars& scalars, std::uint64_t step) {
  if (scalars.unused == 0) return;
  for (std::uint64_t& until : apart_until_) until = until >= step + 2 ? kForGood : until;
}

std::pair<double, double> OptimizerStep::betas() const {
  const auto* adam = std::get_if<AdamW>(&optimizer_);
  if (adam == nullptr) return {0, 0};
  return {adam->beta1, adam->beta2};
}

void OptimizerStep::clip(const float* gradients, std::size_t samples, std::uint64_t step) {
  if (measure_ && world_size_ == 1) {
    // A lone rank's own gradient is the reduced one, and the reducer has measured it.
    compute_.copy(&scalars()->reduced_squares, &scalars()->own_squares, sizeof(float));
  } else if (measure_) {
    squares_.reset();
    squares_.add(compute_, gradients, floats_);
    squares_.total(compute_, &scalars()->reduced_squares);
  }
  const auto [beta1, beta2] = betas();
  device::launch(compute_, kernels::PlanStep{scalars(), clip_norm_, learning_rate(step), beta1, beta2,
                                             static_cast<float>(samples)});
}

void OptimizerStep::update(float* weights, const float* gradients, std::uint64_t step) {
  const double rate = learning_rate(step);
  const auto [beta1, beta2] = betas();
  // One launch covers each run of parameters that have one treatment. One that may have had no gradient on any rank
  // goes by itself.
  const auto is_apart = [&](std::size_t parameter) { return apart_until_[parameter] > step; };
  for (std::size_t first = 0, end = 1; first < treatments_.size(); first = end++) {
    if (is_apart(first)) {
      device::launch(compute_, kernels::PlanParameter{scalars() + 1, scalars(), scalars_.data<float>() + first,
                                                      steps_missed() + first, static_cast<float>(world_size_), rate,
                                                      beta1, beta2});
      update_range(weights, gradients, first, end, scalars() + 1, rate);
      continue;
    }
    while (end < treatments_.size() && !is_apart(end) && treatments_[end] == treatments_[first]) ++end;
    update_range(weights, gradients, first, end, scalars(), rate);
  }
}

void OptimizerStep::update_range(float* weights, const float* gradients, std::size_t first, std::size_t end,
                                 const kernels::StepScalars* plan, double rate) {
  const std::size_t start = layout_.parameters[first].first;
  const std::size_t count = (end < treatments_.size() ? layout_.parameters[end].first : floats_) - start;
  if (count == 0) return;
  float* state = state_.data<float>() + start;
  weights += start;
  gradients += start;
  const Treatment& treatment = treatments_[first];
  if (const auto* sgd = std::get_if<Sgd>(&optimizer_)) {
    return device::launch(
        compute_, kernels::SgdStep{weights, state, gradients, plan, sgd->momentum,
                                   treatment.weight_decay.value_or(sgd->weight_decay), count, treatment.rate_factor});
  }
  const AdamW& adam = std::get<AdamW>(optimizer_);
  const double decay = 1 - rate * treatment.rate_factor * treatment.weight_decay.value_or(adam.weight_decay);
  device::launch(compute_, kernels::AdamWStep{weights, state, state + floats_, gradients, plan, adam.beta1, adam.beta2,
                                              adam.epsilon, static_cast<float>(decay), count, treatment.rate_factor});
}

}  // namespace ringside::train
