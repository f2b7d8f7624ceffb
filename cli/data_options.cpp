#include "cli/data_options.hpp"

#include "platform/base/json.hpp"
#include "runtime/session/rank.hpp"

namespace ringside::cli {

pipeline::OpenData DataOptions::open(const Context& context, pipeline::OpenData::Use use) const {
  const auto gather = [&control = detail::Rank::of(context).control](const std::vector<std::string>& own) {
    std::vector<std::string> all;
    for (const nlohmann::json& theirs : control.exchange("indexing the data", own))
      all.insert(all.end(), theirs.begin(), theirs.end());
    return all;
  };
  return {path, dataset, use, {context.rank(), context.world_size(), gather}};
}

}  // namespace ringside::cli
