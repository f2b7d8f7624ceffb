#include "models/catalog.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include <ringside/error.hpp>
#include <ringside/mlp.hpp>

#include "platform/topology/shared_library.hpp"
#include "runtime/agreement.hpp"
#include "runtime/job.hpp"

namespace ringside {

std::unique_ptr<Model> make_model(const ModelRequest& request, Context& context) {
  if (request.name == "mlp") {
    return std::make_unique<Mlp>(std::vector<std::size_t>{request.spec.input.elements(), 512, 512,
                                                          std::max<std::size_t>(request.spec.classes.value_or(0), 10)});
  }
  const SharedLibrary module = SharedLibrary::module("libringside_torch_models.so");
  if (!module.loaded()) {
    throw InputError(
        fmt::format("{} needs LibTorch, but Ringside was built without it or cannot load it ({}). In Ringside's "
                    "sources, 'cmake --preset release $(scripts/wheels)' gets it for the next build",
                    request.name, module.error()));
  }
  std::unique_ptr<Model> model;
  module.get<decltype(ringside_make_torch_model)>("ringside_make_torch_model")(request, context, model);
  return model;
}

bool all_ranks_take(Context& context, const std::string& option, Choice choice, const std::string& obstacle) {
  Group& group = context.job().group();
  constexpr std::array kWords{"auto", "on", "off"};
  agree(group, "choosing " + option, {{option, kWords.at(static_cast<std::size_t>(choice))}});
  const std::string objection = first_objection(group, "choosing " + option, obstacle);
  if (choice == Choice::kOn && !objection.empty()) throw InputError(fmt::format("{} on: {}", option, objection));
  return choice != Choice::kOff && objection.empty();
}

}  // namespace ringside
