#include "runtime/train/weights/loading.hpp"

#include <fmt/format.h>

#include <cmath>
#include <set>

#include <ringside/error.hpp>

#include "platform/base/bytes.hpp"
#include "platform/base/json.hpp"
#include "platform/base/number_formats.hpp"
#include "platform/device/transfer.hpp"
#include "platform/storage/safetensors.hpp"

namespace ringside::train {
namespace {

/// One of the model's tensors, and the stored one that it gets.
struct Pairing {
  NamedTensor own;
  const NamedTensor* stored = nullptr;
  bool transposed = false;

  /// The stored tensor's shape, the way round that the model has it.
  [[nodiscard]] std::vector<std::size_t> shape() const {
    const std::vector<std::size_t>& given = stored->spec.shape;
    return transposed ? std::vector(given.rbegin(), given.rend()) : given;
  }
};

bool is_real(DataType type) {
  return type == DataType::kFloat32 || type == DataType::kFloat16 || type == DataType::kBfloat16 ||
         type == DataType::kFloat64;
}

Pairing pair_up(const NamedTensor& own, const Weights& weights, const WeightScheme& scheme) {
  // The aliases come first, since one that is transposed may have the tensor's own name.
  const std::vector<WeightScheme::Alias> names = names_of(own.name, scheme);
  for (auto alias = names.rbegin(); alias != names.rend(); ++alias) {
    if (const NamedTensor* stored = weights.find(alias->name)) return {own, stored, alias->transposed};
  }
  return {own};
}

bool differs_only_in_outputs(const Pairing& pairing) {
  const std::vector<std::size_t> theirs = pairing.shape();
  const std::vector<std::size_t>& own = pairing.own.spec.shape;
  return !own.empty() && theirs.size() == own.size() && theirs != own &&
         std::equal(own.begin() + 1, own.end(), theirs.begin() + 1);
}

void require_fit(const Pairing& pairing) {
  const TensorSpec& own = pairing.own.spec;
  const DataType type = pairing.stored->spec.type;
  if (pairing.shape() == own.shape && (type == own.type || (is_real(type) && own.type == DataType::kFloat32))) return;
  throw InputError(fmt::format("their {} is {}, and the model's is {}", base::excerpt(pairing.stored->name),
                               storage::describe({type, pairing.shape()}), storage::describe(own)));
}

/// The stored values, in the type that the model has.
std::vector<std::byte> values_for(const Pairing& pairing) {
  const NamedTensor& stored = *pairing.stored;
  const TensorSpec spec{pairing.own.spec.type, stored.spec.shape};
  std::vector<std::byte> values(spec.bytes());
  const auto* from = static_cast<const char*>(stored.data);
  if (stored.spec.type == spec.type) {
    std::copy_n(static_cast<const std::byte*>(stored.data), values.size(), values.begin());
  } else {
    base::with_format(stored.spec.type, [&]<class Format>(Format) {
      using Stored = typename Format::Stored;
      for (std::size_t index = 0; index < values.size() / sizeof(float); ++index) {
        const auto value = static_cast<float>(Format::load(base::load<Stored>(from + index * sizeof(Stored))));
        std::memcpy(&values[index * sizeof value], &value, sizeof value);
      }
    });
  }
  return pairing.transposed ? transposed(spec, values.data()) : values;
}

void require_numbers(const NamedTensor& stored) {
  if (!is_real(stored.spec.type)) return;
  base::with_format(stored.spec.type, [&]<class Format>(Format) {
    using Stored = typename Format::Stored;
    const auto* values = static_cast<const char*>(stored.data);
    for (std::size_t at = 0, end = stored.spec.bytes(); at < end; at += sizeof(Stored)) {
      if (std::isnan(static_cast<double>(Format::load(base::load<Stored>(values + at)))))
        throw InputError(fmt::format("their {} has a value that is NaN", base::excerpt(stored.name)));
    }
  });
}

/// A stored tensor that the model has no place for must be one that it does not need.
void require_unneeded(const NamedTensor& stored, const WeightScheme& scheme, const std::vector<Pairing>& pairings) {
  if (matches_any(scheme.unneeded, stored.name)) return;
  const auto tie = scheme.tied.find(stored.name);
  if (tie == scheme.tied.end())
    throw InputError(fmt::format("they have {}, which the model lacks", base::excerpt(stored.name)));
  const auto twin = std::ranges::find_if(pairings, [&](const Pairing& one) { return one.own.name == tie->second; });
  if (twin != pairings.end() && twin->stored->spec == stored.spec &&
      std::memcmp(twin->stored->data, stored.data, stored.spec.bytes()) == 0)
    return;
  throw InputError(
      fmt::format("their {} is not tied to {}, as the model's is", base::excerpt(stored.name), tie->second));
}

/// Returns the tensors to copy, and notes what becomes of all.
std::vector<Pairing> plan_loading(const Weights& weights, const WeightScheme& scheme,
                                  const std::vector<NamedTensor>& tensors, bool may_replace, LoadedWeights& outcome) {
  std::vector<Pairing> all(tensors.size());
  std::ranges::transform(tensors, all.begin(), [&](const NamedTensor& own) { return pair_up(own, weights, scheme); });
  const auto is_in_head = [&](const Pairing& one) { return matches_any(scheme.head, one.own.name); };
  const bool replaces_head = may_replace && std::ranges::all_of(all, [&](const Pairing& one) {
                               return !is_in_head(one) || one.stored == nullptr || differs_only_in_outputs(one);
                             });
  std::vector<Pairing> copied;
  std::set<const NamedTensor*> placed;
  for (const Pairing& pairing : all) {
    placed.insert(pairing.stored);
    const std::string& name = pairing.own.name;
    if ((replaces_head && is_in_head(pairing)) || (pairing.stored == nullptr && matches_any(scheme.optional, name))) {
      outcome.replaced.push_back(name);
      continue;
    }
    if (pairing.stored == nullptr) {
      throw InputError(fmt::format("they have no {}, but names such as {}", names_of(name, scheme).back().name,
                                   base::excerpt(weights.tensors().front().name)));
    }
    require_fit(pairing);
    require_numbers(*pairing.stored);
    copied.push_back(pairing);
    outcome.loaded.push_back(name);
  }
  for (const NamedTensor& stored : weights.tensors()) {
    if (placed.contains(&stored)) continue;
    require_unneeded(stored, scheme, copied);
    outcome.left_out.push_back(base::printable(stored.name));
  }
  return copied;
}

std::string some_of(const std::vector<std::string>& names) {
  constexpr std::size_t kShown = 4;
  if (names.empty()) return "nothing";
  if (names.size() <= kShown) return fmt::to_string(fmt::join(names, ", "));
  return fmt::format("{} and {} more", fmt::join(std::span(names).first(2), ", "), names.size() - 2);
}

}  // namespace

std::vector<std::byte> transposed(const TensorSpec& spec, const std::byte* values) {
  if (spec.shape.size() != 2) throw InputError("only a matrix can be transposed, not " + storage::describe(spec));
  const std::size_t rows = spec.shape[0];
  const std::size_t columns = spec.shape[1];
  const std::size_t width = size_of(spec.type);
  std::vector<std::byte> turned(spec.bytes());
  for (std::size_t row = 0; row < rows; ++row) {
    for (std::size_t column = 0; column < columns; ++column)
      std::memcpy(&turned[(column * rows + row) * width], values + (row * columns + column) * width, width);
  }
  return turned;
}

LoadedWeights load_weights(detail::Rank& rank, const Weights& weights, Model& model, Parameters& parameters,
                           const DataTraits& data, bool scores) {
  const std::vector<NamedTensor> state = model.state();
  LoadedWeights outcome;
  std::vector<std::string> warnings;
  if (rank.control.rank() == 0) {
    warnings = check_data_fits(weights, data, scores);
    std::vector<NamedTensor> tensors = parameters.all();
    tensors.insert(tensors.end(), state.begin(), state.end());
    const std::string path = base::printable(weights.path().native());
    const std::vector<Pairing> copied = base::with_error_context(
        [&] { return fmt::format("the weights in {} do not fit the model", path); },
        [&] { return plan_loading(weights, model.weight_scheme(), tensors, !scores, outcome); });
    for (const Pairing& pairing : copied) device::upload(rank.device, pairing.own.data, values_for(pairing));
    rank.log.info(fmt::format("weights: loaded {} from {}; replaced {}; left out {}",
                              base::counted(outcome.loaded.size(), "tensor"), path, some_of(outcome.replaced),
                              some_of(outcome.left_out)));
  }
  const nlohmann::json lists = nlohmann::json::array({outcome.loaded, outcome.replaced, outcome.left_out});
  const nlohmann::json first = rank.control.exchange("loading the weights", lists).front();
  rank.warnings.share(warnings);
  parameters.broadcast();
  broadcast_tensors(rank, state);
  return {first[0], first[1], first[2]};
}

}  // namespace ringside::train
