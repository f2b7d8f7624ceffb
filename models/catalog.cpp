#include "models/catalog.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include <ringside/error.hpp>
#include <ringside/mlp.hpp>

#include "platform/base/plugin.hpp"
#include "runtime/session/agreement.hpp"
#include "runtime/session/rank.hpp"

namespace ringside::models {

std::unique_ptr<Model> make_model(const ModelRequest& request, Context& context) {
  if (request.name == "mlp") {
    return std::make_unique<Mlp>(std::vector<std::size_t>{request.spec.input.elements(), 512, 512,
                                                          std::max<std::size_t>(request.spec.classes.value_or(0), 10)});
  }
  return kTorchPlugin.load<InputError>(request.name)(request, context);
}

bool all_ranks_take(Context& context, const std::string& option, Choice choice, const std::string& obstacle) {
  collectives::ControlPlane& control = detail::Rank::of(context).control;
  constexpr std::array kWords{"auto", "on", "off"};
  session::agree(control, "choosing " + option, {{option, kWords.at(static_cast<std::size_t>(choice))}});
  const std::string objection = session::first_objection(control, "choosing " + option, obstacle);
  if (choice == Choice::kOn && !objection.empty()) throw InputError(fmt::format("{} on: {}", option, objection));
  return choice != Choice::kOff && objection.empty();
}

}  // namespace ringside::models
