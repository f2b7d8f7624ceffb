#include "runtime/train/own_batches.hpp"

#include <fmt/format.h>

#include <algorithm>

#include <ringside/error.hpp>

#include "pipeline/builtin_dataset.hpp"
#include "platform/base/data_types.hpp"
#include "platform/base/json.hpp"
#include "platform/base/random.hpp"
#include "platform/base/text.hpp"

namespace ringside::train {

OwnBatches::OwnBatches(detail::Rank& rank)
    : rank_(rank), info_{.identity = detail::BatchInfo::new_identity(), .options = {.global_batch = 0}} {}

const Batch& OwnBatches::take_alone(const Tensors& tensors) {
  const auto input = std::ranges::find(tensors, pipeline::kInputField, &NamedTensor::name);
  if (input == tensors.end() || input->spec.shape.empty())
    throw InputError("a batch needs a tensor called \"input\", whose first axis counts the samples");
  const std::size_t samples = input->spec.shape.front();
  SampleSpec spec;
  spec.target = pipeline::no_target();
  std::vector<const std::byte*> starts(2);
  for (const NamedTensor& tensor : tensors) {
    const std::vector<std::size_t>& shape = tensor.spec.shape;
    if (shape.empty() || shape.front() != samples || (tensor.data == nullptr && tensor.spec.bytes() != 0)) {
      throw InputError(fmt::format("the batch's input has {}, but its {} is {}", base::counted(samples, "sample"),
                                   base::printable(tensor.name),
                                   tensor.data == nullptr ? "null" : pipeline::describe_tensor(tensor.spec)));
    }
    const TensorSpec one{tensor.spec.type, {shape.begin() + 1, shape.end()}};
    const auto* start = static_cast<const std::byte*>(tensor.data);
    if (&tensor == &*input) {
      spec.input = one;
      starts[0] = start;
    } else if (tensor.name == pipeline::kTargetField && starts[1] == nullptr) {
      spec.target = one;
      starts[1] = start;
    } else {
      spec.extra.push_back({tensor.name, one});
      starts.push_back(start);
    }
  }
  addresses_ = {spec.fields(), std::move(starts)};
  info_.spec = std::move(spec);
  info_.largest_batch = std::max({info_.largest_batch, samples, std::size_t{1}});
  batch_ = {.inputs = addresses_.starts[0],
            .targets = addresses_.starts[1],
            .size = samples,
            .global_size = samples,
            .info = &info_,
            .addresses = &addresses_};
  return batch_;
}

const Batch& OwnBatches::take(const Tensors& tensors) {
  take_alone(tensors);
  std::vector<std::string> fields;
  std::uint64_t shape_hash = batch_.size;
  for (const auto& [name, tensor] : addresses_.fields) {
    fields.push_back(fmt::format("{} {}", base::names_of(tensor.type).numpy, base::printable(name)));
    for (const std::size_t length : tensor.shape) shape_hash = base::mix(shape_hash, length);
    shape_hash = base::mix(base::mix(shape_hash, static_cast<int>(tensor.type)), std::hash<std::string>()(name));
  }
  const auto all =
      rank_.control.exchange("a batch", {batch_.size, shape_hash, fmt::to_string(fmt::join(fields, ", "))});
  std::vector<std::uint64_t> shapes;
  batch_.global_size = 0;
  for (const nlohmann::json& theirs : all) {
    if (theirs[2] != all[0][2]) {
      throw collectives::SharedFailure(
          fmt::format("the batch of {} has {}, and that of rank 0 has {}",
                      rank_.control.describe(static_cast<int>(shapes.size())), theirs[2].dump(), all[0][2].dump()),
          2);
    }
    batch_.global_size += theirs[0].get<std::size_t>();
    shapes.push_back(theirs[1]);
  }
  if (batch_.global_size == 0) throw collectives::SharedFailure("the batch has no samples on any rank", 2);
  if (first_shapes_.empty()) first_shapes_ = shapes;
  info_.is_full = shapes == first_shapes_;
  return batch_;
}

}  // namespace ringside::train
