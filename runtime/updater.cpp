#include "runtime/updater.hpp"

#include <fmt/core.h>

#include <cmath>

#include <ringside/error.hpp>

#include "platform/device/backend.hpp"

namespace ringside {
namespace {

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

Updater::Updater(Device& device, const Optimizer& optimizer, const TrainerOptions& options, int world_size,
                 std::size_t floats, bool measure)
    : compute_(device.compute()),
      optimizer_(optimizer),
      schedule_(options.schedule),
      clip_norm_(options.clip_norm),
      world_size_(world_size),
      floats_(floats),
      measure_(measure),
      squares_(device) {
  const auto check_all = [](const auto& settings) {
    require_not_negative("the learning rate", settings.learning_rate);
    require_not_negative("the weight decay", settings.weight_decay);
    return check(settings);
  };
  const std::size_t state_floats = floats * std::visit(check_all, optimizer);
  require_not_negative("the clipping norm", clip_norm_);
  require_not_negative("the decay factor", static_cast<float>(schedule_.decay_factor));
  if (schedule_.decay != Schedule::Decay::kNone && schedule_.decay_steps == 0)
    throw InputError("a schedule that decays needs its decay steps");
  state_ = device.allocate(state_floats * sizeof(float));
  launch(compute_, kernels::Fill{state_.data<float>(), 0.0F, state_floats});
}

Updater::~Updater() { drain(compute_); }

double Updater::learning_rate(std::uint64_t step) const {
  return std::visit([](const auto& settings) { return settings.learning_rate; }, optimizer_) *
         schedule_.factor(step, world_size_);
}

std::vector<std::pair<std::string, float*>> Updater::state() const {
  if (std::holds_alternative<Sgd>(optimizer_)) return {{"momentum_buffer", state_.data<float>()}};
  return {{"exp_avg", state_.data<float>()}, {"exp_avg_sq", state_.data<float>() + floats_}};
}

void Updater::update(float* weights, const float* gradients, kernels::Ledger* ledger, std::uint64_t step) {
  if (measure_ && world_size_ == 1) {
    // A lone rank's own gradient is the reduced one, and the reducer has measured it.
    compute_.copy(&ledger->reduced_squares, &ledger->own_squares, sizeof(float));
  } else if (measure_) {
    squares_.reset();
    squares_.add(compute_, gradients, floats_);
    squares_.total(compute_, &ledger->reduced_squares);
  }
  const double rate = learning_rate(step);
  auto* state = state_.data<float>();
  if (const auto* sgd = std::get_if<Sgd>(&optimizer_)) {
    launch(compute_, kernels::PlanStep{ledger, clip_norm_, rate, 0, 0});
    launch(compute_, kernels::SgdStep{weights, state, gradients, ledger, sgd->momentum, sgd->weight_decay, floats_});
    return;
  }
  const AdamW& adam = std::get<AdamW>(optimizer_);
  launch(compute_, kernels::PlanStep{ledger, clip_norm_, rate, adam.beta1, adam.beta2});
  launch(compute_, kernels::AdamWStep{weights, state, state + floats_, gradients, ledger, adam.beta1, adam.beta2,
                                      adam.epsilon, static_cast<float>(1 - rate * adam.weight_decay), floats_});
}

}  // namespace ringside
