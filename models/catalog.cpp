#include "models/catalog.hpp"

#include <fmt/core.h>

#include <ringside/error.hpp>
#include <ringside/mlp.hpp>

#include "platform/base/json.hpp"
#include "platform/base/plugin.hpp"
#include "runtime/session/agreement.hpp"
#include "runtime/session/rank.hpp"

namespace ringside {

std::unique_ptr<Model> make_model(Context& context, const ModelRequest& request) {
  const models::Blueprint plan = models::draw_up(request);
  if (plan.name != "mlp") return models::kTorchPlugin.load<InputError>(plan.name)(context, request, plan);
  models::require_mlp_can(request);
  return std::make_unique<Mlp>(std::vector<std::size_t>{request.spec.input.elements(), 512, 512, plan.classes},
                               request.label_smoothing);
}

}  // namespace ringside

namespace ringside::models {

void require_mlp_can(const ModelRequest& request) {
  if (request.precision != Precision::kFloat32) {
    throw InputError(fmt::format("--precision {} needs a LibTorch model: the MLP computes in fp32",
                                 request.precision == Precision::kTf32 ? "tf32" : "bf16"));
  }
  if (request.replay == Choice::kOn || request.fused == Choice::kOn)
    throw InputError("--replay on and --fused on need a LibTorch model: the MLP runs Ringside's own kernels");
}

bool all_ranks_take(Context& context, const std::string& option, Choice choice, const std::string& obstacle) {
  collectives::ControlPlane& control = detail::Rank::of(context).control;
  constexpr std::array kWords{"auto", "on", "off"};
  session::agree(control, "choosing " + option, {{option, kWords.at(static_cast<std::size_t>(choice))}});
  const std::string objection = session::first_objection(control, "choosing " + option, obstacle);
  if (choice == Choice::kOn && !objection.empty()) throw InputError(fmt::format("{} on: {}", option, objection));
  return choice != Choice::kOff && objection.empty();
}

void warn(Context& context, const std::string& warning) { detail::Rank::of(context).warnings.share({warning}); }

}  // namespace ringside::models
