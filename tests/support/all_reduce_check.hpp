#pragma once

#include <functional>
#include <numeric>

#include <ringside/context.hpp>

#include "platform/device/kernels/combine.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/on_device.hpp"

namespace ringside::test {

/// Sums awkward counts, in ordinary memory and in the communicator's own, from an odd offset between guard values.
/// The terms are whole numbers, so the sums are exact in any order.
inline void check_all_reduce(Context& context) {
  Device& device = context.device();
  const std::size_t ranks = context.world_size();
  const auto term = [](std::size_t rank, std::size_t i) { return static_cast<float>((i * 7 + 1) % 1009 * (rank + 1)); };
  for (const std::size_t count :
       {std::size_t{0}, std::size_t{1}, ranks - 1, ranks, 7 * ranks + 1, 32768 * ranks + 1, std::size_t{700'001}}) {
    std::vector<float> own(count + 2, -1);
    std::vector<float> expected = own;
    for (std::size_t i = 0; i < count; ++i) {
      own[i + 1] = term(context.rank(), i);
      expected[i + 1] = 0;
      for (std::size_t rank = 0; rank < ranks; ++rank) expected[i + 1] += term(rank, i);
    }
    for (const bool shared : {false, true}) {
      const std::size_t bytes = own.size() * sizeof(float);
      const Buffer buffer = shared ? context.communicator().allocate(bytes) : device.allocate(bytes);
      put(device, buffer.data<float>(), own);
      context.communicator().all_reduce(buffer.data<float>() + 1, count, device.compute());
      EXPECT_TRUE(get(device, buffer.data<float>(), own.size()) == expected)
          << count << " elements, rank " << context.rank() << " of " << ranks << (shared ? ", shared" : "");
    }
  }
}

/// Every collective, against sums worked out here. The terms are small, so every type holds each result exactly.
inline void check_collectives(Context& context) {
  Device& device = context.device();
  Communicator& communicator = context.communicator();
  const int ranks = context.world_size();
  const auto term = [](int rank, std::size_t i) { return static_cast<int>((i % 101 * (rank + 3) + rank) % 19); };
  const auto reduced = [&](Reduction reduction, std::size_t i) {
    std::vector<int> terms(ranks);
    for (int rank = 0; rank < ranks; ++rank) terms[rank] = term(rank, i);
    const auto [least, most] = std::minmax_element(terms.begin(), terms.end());
    const double sum = std::accumulate(terms.begin(), terms.end(), 0.0);
    return reduction == Reduction::kMin    ? *least
           : reduction == Reduction::kMax  ? *most
           : reduction == Reduction::kMean ? sum / ranks
                                           : sum;
  };
  const Buffer buffer = communicator.allocate(ranks * std::size_t{20'001} * 8);
  for (int code = 0; code <= static_cast<int>(DataType::kUint64); ++code) {
    const auto type = static_cast<DataType>(code);
    // Runs `collective` on `total` elements, and compares those of [first, first + count) with `expected(i)`.
    const auto check = [&](const char* name, std::size_t total, std::size_t first, std::size_t count,
                           const std::function<void()>& collective,
                           const std::function<double(std::size_t)>& expected) {
      std::vector<std::byte> input(total * size_of(type));
      std::vector<std::byte> wanted(count * size_of(type));
      base::with_format(type, [&]<class Format>(Format) {
        const auto store = [](std::vector<std::byte>& to, std::size_t i, double value) {
          const auto stored = Format::store(static_cast<decltype(Format::load({}))>(value));
          std::memcpy(&to[i * sizeof stored], &stored, sizeof stored);
        };
        for (std::size_t i = 0; i < total; ++i) store(input, i, term(context.rank(), i));
        for (std::size_t i = 0; i < count; ++i) store(wanted, i, expected(first + i));
      });
      put(device, buffer.data(), input);
      collective();
      EXPECT_TRUE(get(device, buffer.data() + first * size_of(type), wanted.size()) == wanted)
          << name << " of " << count << ", type " << code;
    };
    Stream& stream = device.compute();
    for (const std::size_t count :
         {std::size_t{3}, std::size_t{type == DataType::kFloat64 || type == DataType::kBfloat16 ? 20'001U : 0U}}) {
      for (const Reduction reduction : {Reduction::kSum, Reduction::kMean, Reduction::kMin, Reduction::kMax}) {
        const auto result = [&](std::size_t i) { return reduced(reduction, i); };
        check(
            "all-reduce", count, 0, count,
            [&] { communicator.all_reduce(buffer.data(), count, type, reduction, stream); }, result);
        check(
            "reduce-scatter", count * ranks, count * context.rank(), count,
            [&] { communicator.reduce_scatter(buffer.data(), count, type, reduction, stream); }, result);
      }
      check(
          "all-gather", count * ranks, 0, count * ranks,
          [&] { communicator.all_gather(buffer.data(), count, type, stream); },
          [&](std::size_t i) { return term(static_cast<int>(i / count), i); });
      check(
          "broadcast", count, 0, count,
          [&] { communicator.broadcast(buffer.data(), count, type, code % ranks, stream); },
          [&](std::size_t i) { return term(code % ranks, i); });
    }
  }
  communicator.barrier(device.compute());
  device.compute().synchronize();
  EXPECT_THAT(
      error_of<InputError>([&] { communicator.broadcast(buffer.data(), 1, DataType::kInt8, ranks, device.compute()); }),
      HasSubstr("no rank"));
}

}  // namespace ringside::test
