#include "platform/base/overrides.hpp"

#include <fmt/core.h>

#include <map>

#include <ringside/error.hpp>

#include "platform/base/data_types.hpp"
#include "platform/base/environment.hpp"
#include "platform/base/text.hpp"

namespace ringside::base {

RingMode parse_ring_mode(std::string_view name) {
  if (name == "planned") return RingMode::kPlanned;
  if (name == "rank-order") return RingMode::kRankOrder;
  if (name == "forced") return RingMode::kForced;
  if (name == "explicit") return RingMode::kExplicit;
  throw InputError(fmt::format("rings are planned, rank-order, forced or explicit, not '{}'", excerpt(name)));
}

DataType parse_wire_type(std::string_view name) {
  const auto type = type_named(name, &TypeNames::brief);
  if (type == DataType::kFloat32 || type == DataType::kBfloat16 || type == DataType::kFloat16) return *type;
  throw InputError(fmt::format("gradients travel as fp32, bf16 or fp16, not '{}'", excerpt(name)));
}

Overrides Overrides::current() { return parse(get_variable("RINGSIDE_OVERRIDE").value_or("")); }

Overrides Overrides::parse(std::string_view text) {
  Overrides set;
  const std::map<std::string_view, bool*> switches{{"binding", &set.binding},   {"pinning", &set.pinning},
                                                   {"prefetch", &set.prefetch}, {"overlap", &set.overlap},
                                                   {"blocking", &set.blocking}, {"report", &set.report}};
  for (const std::string_view setting : words(text, ", ")) {
    const std::string_view key = setting.substr(0, setting.find('='));
    const std::string_view value = setting.substr(std::min(key.size() + 1, setting.size()));
    const int number = parse_integer(value).value_or(0);
    if (switches.contains(key) && (value == "on" || value == "off")) {
      *switches.at(key) = value == "on";
    } else if (key == "rings") {
      set.rings = parse_ring_mode(value);
    } else if (key == "wire") {
      set.wire = parse_wire_type(value);
    } else if (key == "bucket" && number > 0) {
      set.bucket_bytes = number;
    } else if (key == "workers" && number > 0) {
      set.workers = number;
    } else if (key == "cores" && number > 0) {
      set.cores = number;
    } else {
      throw InputError(fmt::format(
          "RINGSIDE_OVERRIDE has '{}': it takes binding, pinning, prefetch, overlap, blocking or report with on or "
          "off; rings or wire with a name; and bucket, workers or cores with a number",
          excerpt(setting)));
    }
  }
  return set;
}

}  // namespace ringside::base
