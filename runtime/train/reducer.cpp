#include "runtime/train/reducer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include <ringside/error.hpp>

#include "collectives/collective.hpp"
#include "platform/base/json.hpp"
#include "runtime/train/facts.hpp"

namespace ringside::train {
namespace {

DataType checked_wire(DataType wire) {
  if (wire != DataType::kFloat32 && wire != DataType::kBfloat16 && wire != DataType::kFloat16)
    throw InputError("gradients travel as float32, bfloat16 or float16");
  return wire;
}

/// On the CPU, ranks reduce the communicator's buffers in place. Each then holds the others' pages too, and its
/// resident memory, by which schedulers limit a job, counts them. A large model's step hides the copies that this
/// saves.
Buffer allocate_for_reducing(detail::Rank& rank, Communicator& communicator, std::size_t bytes) {
  constexpr std::size_t kMaxSharedBytes = std::size_t{32} << 20U;
  return rank.device.is_cuda() || bytes <= kMaxSharedBytes ? communicator.allocate(bytes) : rank.device.allocate(bytes);
}

}  // namespace

collectives::Layout agreed_layout(detail::Rank& rank, const std::vector<NamedTensor>& parameters,
                                  std::size_t bucket_bytes, DataType wire) {
  bucket_bytes = rank.overrides.bucket_bytes.value_or(bucket_bytes);
  agree_on(rank.control, "laying out the model",
           model_facts(parameters, bucket_bytes, rank.overrides.wire.value_or(wire)));
  std::vector<TensorSpec> specs;
  specs.reserve(parameters.size());
  for (const NamedTensor& parameter : parameters) specs.push_back(parameter.spec);
  collectives::Layout layout = collectives::lay_out(specs, bucket_bytes);
  if (layout.floats == 0) throw InputError("the model has no parameters to train");
  return layout;
}

std::string blame_non_finite(collectives::ControlPlane& control, float own_squares) {
  const auto is_finite = control.exchange("a gradient that is not finite", std::isfinite(own_squares));
  const auto first = std::find(is_finite.begin(), is_finite.end(), false);
  if (first == is_finite.end()) return "the gradient is finite on every rank, but its sum has overflowed";
  return "the gradient is not finite on " +
         control.describe_some(static_cast<int>(first - is_finite.begin()), std::count(first, is_finite.end(), false));
}

Reducer::Reducer(detail::Rank& rank, const collectives::Layout& layout, report::StepRecorder& recorder,
                 const ReducerOptions& options)
    : compute_(rank.device.compute()),
      communicator_(*rank.ring.connect().communicator),
      layout_(layout),
      recorder_(recorder),
      alone_(rank.control.size() == 1),
      overlap_(rank.overrides.overlap),
      wire_(checked_wire(rank.overrides.wire.value_or(options.wire))),
      reduction_(options.reduction),
      gradients_(allocate_for_reducing(rank, communicator_, layout.floats * sizeof(float))),
      narrow_(alone_ || wire_ == DataType::kFloat32
                  ? Buffer()
                  : allocate_for_reducing(rank, communicator_, layout.floats * size_of(wire_))),
      accumulated_(rank.device.allocate(options.accumulates ? gradients_.bytes() : 0)),
      squares_(rank.device),
      stream_(detail::Handles::stream(
          device::backend_of(rank.device)->make_stream("reduce", device::StreamPriority::kHighest))),
      ready_(layout.parameters.size()),
      missing_(layout.buckets.size()) {
  device::launch(compute_, kernels::Fill{gradients(), 0.0F, layout.floats});
  if (!alone_ && rank.device.is_cuda()) warm_up();
}

Reducer::~Reducer() {
  device::drain(compute_);
  device::drain(stream_);
}

std::vector<std::size_t> Reducer::bucket_bytes() const {
  std::vector<std::size_t> sizes;
  for (const collectives::Layout::Bucket& bucket : layout_.buckets)
    sizes.push_back(bucket.slice.count * (bucket.type == DataType::kFloat32 ? size_of(wire_) : sizeof(float)));
  return sizes;
}

void Reducer::begin_backward(bool reduces) {
  std::fill(ready_.begin(), ready_.end(), false);
  for (std::size_t bucket = 0; bucket < missing_.size(); ++bucket)
    missing_[bucket] = layout_.buckets[bucket].parameters;
  started_ = 0;
  squares_.reset();
  reduces_ = reduces;
}

void Reducer::gradient_ready(std::size_t parameter) {
  if (ready_.at(parameter)) {
    throw Error(fmt::format("the model signalled the gradient of parameter {} twice in one step", parameter));
  }
  ready_[parameter] = true;
  --missing_[layout_.bucket_of[parameter]];
  if (overlap_ && !alone_) start_complete_buckets();
}

std::optional<std::size_t> Reducer::end_backward() {
  std::optional<std::size_t> unused;
  for (std::size_t parameter = ready_.size(); parameter-- > 0;) {
    if (ready_[parameter]) continue;
    const collectives::Slice slice = layout_.parameters[parameter];
    device::launch(compute_, kernels::Fill{gradients() + slice.first, 0.0F, slice.count});
    gradient_ready(parameter);
    unused = parameter;
  }
  return unused;
}

void Reducer::accumulate() {
  if (has_accumulated_) {
    device::launch(compute_, kernels::adding(accumulated_.data<float>(), gradients(), layout_.floats));
  } else {
    compute_.copy(accumulated_.data(), gradients(), accumulated_.bytes());
  }
  has_accumulated_ = true;
}

void Reducer::start_complete_buckets() {
  for (; reduces_ && started_ < missing_.size() && missing_[started_] == 0; ++started_) {
    const collectives::Layout::Bucket& bucket = layout_.buckets[started_];
    stream_.wait(compute_.record());  // Otherwise partial gradients would be reduced.
    if (bucket.type == DataType::kFloat32) complete(bucket.slice);
    recorder_.begin_bucket(stream_);
    reduce(bucket);
    recorder_.end_bucket(stream_);
  }
}

/// Adds the accumulated gradients, and sums the squares now, since the all-reduce hides whose gradient was not finite.
void Reducer::complete(collectives::Slice floats) {
  float* values = gradients() + floats.first;
  if (has_accumulated_)
    device::launch(side_stream(), kernels::adding(values, accumulated_.data<float>() + floats.first, floats.count));
  squares_.add(side_stream(), values, floats.count);
}

/// A lone rank has nothing to overlap, so it takes each run of float32 buckets as one.
void Reducer::complete_all() {
  collectives::Slice run;
  for (const collectives::Layout::Bucket& bucket : layout_.buckets) {
    if (bucket.type == DataType::kFloat32) {
      run = {bucket.slice.first, run.count + bucket.slice.count};  // Each bucket lies just before the last.
    } else if (run.count > 0) {
      complete(run);
      run = {};
    }
  }
  if (run.count > 0) complete(run);
}

void Reducer::reduce(const collectives::Layout::Bucket& bucket) {
  const auto [first, count] = bucket.slice;
  if (bucket.type != DataType::kFloat32 || wire_ == DataType::kFloat32) {
    collectives::all_reduce_agreed(communicator_, gradients() + first, count * sizeof(float) / size_of(bucket.type),
                                   bucket.type, reduction_, stream_);
    return;
  }
  std::uint16_t* narrow = narrow_.data<std::uint16_t>() + first;
  device::launch(stream_, kernels::Convert{gradients() + first, narrow, wire_, false, count});
  collectives::all_reduce_agreed(communicator_, narrow, count, wire_, reduction_, stream_);
  device::launch(stream_, kernels::Convert{gradients() + first, narrow, wire_, true, count});
}

void Reducer::finish(std::span<float> totals, float* squares, float* own_squares) {
  if (alone_) {
    complete_all();
  } else {
    start_complete_buckets();
    stream_.wait(compute_.record());  // The compute stream has written the other totals.
  }
  squares_.total(side_stream(), own_squares);
  side_stream().copy(squares, own_squares, sizeof(float));
  if (!alone_) {
    collectives::all_reduce_agreed(communicator_, totals.data(), totals.size(), DataType::kFloat32, Reduction::kSum,
                                   stream_);
    compute_.wait(stream_.record());  // Otherwise the optimizer could use unreduced gradients.
  }
  has_accumulated_ = false;
}

/// Makes NCCL connect for every bucket's size now, rather than in the first step.
void Reducer::warm_up() {
  stream_.wait(compute_.record());
  for (const collectives::Layout::Bucket& bucket : layout_.buckets) reduce(bucket);
  compute_.wait(stream_.record());
  compute_.synchronize();
}

}  // namespace ringside::train
