#include "tools/bench/all_reduce_bench.hpp"

#include <algorithm>

#include "platform/base/json.hpp"
#include "platform/device/kernels/combine.hpp"

namespace ringside::bench {
namespace {

/// Up to five ranks have a term that is not 0, so even an int8 or a bfloat16 holds every partial sum exactly.
int term(std::size_t element, int rank, int ranks) {
  const std::size_t place = (element / 3 + rank) % ranks;
  return place < 5 ? static_cast<int>((element % 1021 + 7 * place) % 23) : 0;
}

template <class Format>
auto expected(const AllReduceCase& test, std::size_t element, int ranks) {
  int result = term(element, 0, ranks);
  for (int rank = 1; rank < ranks; ++rank) {
    const int next = term(element, rank, ranks);
    if (test.reduction == Reduction::kMin) result = std::min(result, next);
    if (test.reduction == Reduction::kMax) result = std::max(result, next);
    if (test.reduction == Reduction::kSum || test.reduction == Reduction::kMean) result += next;
  }
  using Value = decltype(Format::load({}));
  using Wide = std::conditional_t<std::is_integral_v<Value>, int, Value>;
  return Format::store(static_cast<Value>(static_cast<Wide>(result) /
                                          static_cast<Wide>(test.reduction == Reduction::kMean ? ranks : 1)));
}

/// Enough to drown the cost of starting and of the last wait, without taking minutes on a slow network.
int iterations_for(collectives::ControlPlane& control, double seconds_each) {
  for (const double theirs : control.exchange("timing an all-reduce", seconds_each))
    seconds_each = std::max(seconds_each, theirs);
  return static_cast<int>(std::max({0.05 / seconds_each, std::min(20.0, 5 / seconds_each), 2.0}));
}

}  // namespace

AllReduceTiming time_all_reduce(Device& device, collectives::ControlPlane& control, const AllReduceCase& test,
                                void* input, void* output, const std::function<void()>& reduce) {
  Stream& stream = device.compute();
  const Buffer host = device.allocate_pinned(test.count * size_of(test.type)).buffer;
  const auto upload = [&] {
    stream.copy(input, host.data(), host.bytes());
    stream.synchronize();
  };
  upload();  // Zeros, which stay finite however often they are summed.
  control.exchange("timing an all-reduce", {});
  const auto mean_seconds = [&](int runs) {
    const base::Clock::time_point start = base::Clock::now();
    for (int run = 0; run < runs; ++run) reduce();
    stream.synchronize();
    return base::Seconds(base::Clock::now() - start).count() / std::max(runs, 1);
  };
  mean_seconds(test.warm_ups);
  const int iterations = test.iterations ? *test.iterations : iterations_for(control, mean_seconds(1));
  const double seconds = mean_seconds(iterations);

  std::size_t wrong = 0;
  base::with_format(test.type, [&]<class Format>(Format) {
    auto* values = host.data<typename Format::Stored>();
    for (std::size_t i = 0; i < test.count; ++i)
      values[i] = Format::store(static_cast<decltype(Format::load({}))>(term(i, control.rank(), control.size())));
    upload();
    reduce();
    stream.copy(host.data(), output, host.bytes());
    stream.synchronize();
    for (std::size_t i = 0; i < test.count; ++i)
      wrong += values[i] == expected<Format>(test, i, control.size()) ? 0 : 1;
  });
  AllReduceTiming timing;
  for (const auto& theirs : control.exchange("timing an all-reduce", {seconds, wrong})) {
    timing.seconds += theirs[0].get<double>() / control.size();
    timing.wrong += theirs[1].get<std::size_t>();
  }
  return timing;
}

}  // namespace ringside::bench
