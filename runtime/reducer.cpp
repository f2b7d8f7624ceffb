#include "runtime/reducer.hpp"

#include <fmt/core.h>

#include <algorithm>

#include <ringside/error.hpp>

#include "collectives/collective.hpp"

namespace ringside {
namespace {

DataType wire_for(const detail::Job& job, DataType asked) {
  const DataType wire = job.overrides().wire.value_or(asked);
  if (wire != DataType::kFloat32 && wire != DataType::kBfloat16 && wire != DataType::kFloat16)
    throw InputError("gradients travel as float32, bfloat16 or float16");
  return wire;
}

}  // namespace

Reducer::Reducer(detail::Job& job, const Layout& layout, DataType wire, Reduction reduction)
    : compute_(job.device().compute()),
      communicator_(job.communicator()),
      layout_(layout),
      alone_(job.group().size() == 1),
      overlap_(job.overrides().overlap),
      wire_(wire_for(job, wire)),
      reduction_(reduction),
      gradients_(communicator_.allocate(layout.floats * sizeof(float))),
      narrow_(alone_ || wire_ == DataType::kFloat32 ? Buffer()
                                                    : communicator_.allocate(layout.floats * size_of(wire_))),
      squares_(job.device()),
      stream_(job.device().backend()->make_stream("reduce", StreamPriority::kHighest)),
      ready_(layout.parameters.size()),
      missing_(layout.buckets.size()) {
  launch(compute_, kernels::Fill{gradients(), 0.0F, layout.floats});
}

Reducer::~Reducer() {
  drain(compute_);
  drain(stream_);
}

std::vector<std::size_t> Reducer::bucket_bytes() const {
  std::vector<std::size_t> sizes;
  for (const Layout::Bucket& bucket : layout_.buckets)
    sizes.push_back(bucket.slice.count * (bucket.type == DataType::kFloat32 ? size_of(wire_) : sizeof(float)));
  return sizes;
}

void Reducer::begin(StepMarks* marks, const float* earlier) {
  std::fill(ready_.begin(), ready_.end(), false);
  for (std::size_t bucket = 0; bucket < missing_.size(); ++bucket)
    missing_[bucket] = layout_.buckets[bucket].parameters;
  started_ = 0;
  squares_.reset();
  marks_ = marks;
  earlier_ = earlier;
}

void Reducer::gradient_ready(std::size_t parameter) {
  if (ready_.at(parameter)) {
    throw Error(fmt::format("the model signalled the gradient of parameter {} twice in one step", parameter));
  }
  ready_[parameter] = true;
  --missing_[layout_.bucket_of[parameter]];
  if (overlap_ && !alone_) start_complete_buckets();
}

std::ptrdiff_t Reducer::end_backward() {
  std::ptrdiff_t unused = -1;
  for (std::size_t parameter = ready_.size(); parameter-- > 0;) {
    if (ready_[parameter]) continue;
    const Slice slice = layout_.parameters[parameter];
    launch(compute_, kernels::Fill{gradients() + slice.first, 0.0F, slice.count});
    gradient_ready(parameter);
    unused = static_cast<std::ptrdiff_t>(parameter);
  }
  return unused;
}

void Reducer::start_complete_buckets() {
  for (; marks_ != nullptr && started_ < missing_.size() && missing_[started_] == 0; ++started_) {
    const Layout::Bucket& bucket = layout_.buckets[started_];
    stream_.wait(compute_.record());  // Or partial gradients would be reduced.
    if (bucket.type == DataType::kFloat32) complete(bucket.slice);
    auto& [before, after] = marks_->buckets.emplace_back();
    before = stream_.record();
    reduce(bucket);
    after = stream_.record();
  }
}

/// Adds the earlier gradients, and sums the squares now, since the all-reduce hides whose gradient was not finite.
void Reducer::complete(Slice floats) {
  float* values = gradients() + floats.first;
  if (earlier_ != nullptr) launch(side(), kernels::adding(values, earlier_ + floats.first, floats.count));
  squares_.add(side(), values, floats.count);
}

/// A lone rank has nothing to overlap, so it takes each run of float32 buckets as one.
void Reducer::complete_all() {
  Slice run;
  for (const Layout::Bucket& bucket : layout_.buckets) {
    if (bucket.type == DataType::kFloat32) {
      run = {bucket.slice.first, run.count + bucket.slice.count};  // Each bucket lies just before the last.
    } else if (run.count > 0) {
      complete(run);
      run = {};
    }
  }
  if (run.count > 0) complete(run);
}

void Reducer::reduce(const Layout::Bucket& bucket) {
  const auto [first, count] = bucket.slice;
  if (bucket.type != DataType::kFloat32 || wire_ == DataType::kFloat32) {
    all_reduce_agreed(communicator_, gradients() + first, count * sizeof(float) / size_of(bucket.type), bucket.type,
                      reduction_, stream_);
    return;
  }
  std::uint16_t* narrow = narrow_.data<std::uint16_t>() + first;
  launch(stream_, kernels::Convert{gradients() + first, narrow, wire_, false, count});
  all_reduce_agreed(communicator_, narrow, count, wire_, reduction_, stream_);
  launch(stream_, kernels::Convert{gradients() + first, narrow, wire_, true, count});
}

void Reducer::finish(std::span<float> totals, float* squares, float* own_squares) {
  if (alone_) {
    complete_all();
  } else {
    start_complete_buckets();
    marks_->computed = compute_.record();
    stream_.wait(marks_->computed);  // Which has written the other totals.
  }
  squares_.total(side(), own_squares);
  side().copy(squares, own_squares, sizeof(float));
  if (!alone_) {
    all_reduce_agreed(communicator_, totals.data(), totals.size(), DataType::kFloat32, Reduction::kSum, stream_);
    compute_.wait(stream_.record());  // Or the ranks would drift apart.
  }
  marks_->reduced = compute_.record();
  if (alone_) marks_->computed = marks_->reduced;
}

void Reducer::warm_up() {
  if (alone_ || compute_.native_handle() == nullptr) return;
  stream_.wait(compute_.record());
  for (const Layout::Bucket& bucket : layout_.buckets) reduce(bucket);
  compute_.wait(stream_.record());
  compute_.synchronize();
}

}  // namespace ringside
