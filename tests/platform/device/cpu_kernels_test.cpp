#include "platform/device/cpu/cpu_kernels.hpp"

#include <hwy/targets.h>

#include <cstring>

#include "platform/base/host_memory.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/reference.hpp"

namespace ringside::test {
namespace {

template <class Check>
void on_every_instruction_set(Check check) {
  for (const auto target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    check();
  }
  hwy::SetSupportedTargetsForTest(0);
}

/// Runs kernels one element at a time, as their definitions say.
struct PlainLoops {
  template <class Kernel>
  void operator()(const Kernel& kernel) const {
    kernel.for_each([](std::size_t count, auto apply, auto*... arrays) {
      for (std::size_t i = 0; i < count; ++i) apply(arrays[i]...);
    });
  }
  void operator()(const kernels::PlanStep& plan) const { plan.decide(); }
  void operator()(const kernels::AddBias& add) const {
    for (std::size_t i = 0; i < add.rows * add.columns; ++i) add(i / add.columns, i % add.columns);
  }
  void operator()(const kernels::SumColumns& sum) const {
    std::fill_n(sum.sums, sum.columns, 0.0F);
    for (std::size_t i = 0; i < sum.rows * sum.columns; ++i) sum.sums[i % sum.columns] += sum.values[i];
  }
  void operator()(const kernels::SumSquares& sum) const {
    for (std::size_t lane = sum.kept; lane < sum.lanes; ++lane) sum.sums[lane] = 0;
    for (std::size_t i = 0; i < sum.count; ++i) sum.sums[i % sum.lanes] += sum.values[i] * sum.values[i];
  }
};

TEST(CpuKernels, EveryInstructionSetGivesTheBitsOfAPlainLoop) {
  for (const std::size_t count : {0, 1, 15, 513, 2050}) {
    const auto run = [&](auto visit) {
      Dice dice(3);
      kernels::StepScalars scalars{};
      visit(kernels::PlanStep{&scalars, 0, 0.01, 0.9, 0.999});
      std::vector<std::vector<float>> data{dice.floats(count), dice.floats(count), std::vector<float>(count),
                                           dice.floats(count), dice.floats(count)};
      std::vector<std::uint16_t> narrow(count);
      for (int step = 0; step < 3; ++step) {
        visit(kernels::AdamWStep{data[0].data(), data[1].data(), data[2].data(), data[3].data(), &scalars, 0.9F, 0.999F,
                                 1e-8F, 0.99F, count});
        visit(kernels::SgdStep{data[3].data(), data[1].data(), data[0].data(), &scalars, 0.9F, 0.01F, count});
        visit(kernels::SumSquares{data[1].data(), data[0].data(), std::min<std::size_t>(count, 100), count, 70});
        visit(kernels::SumColumns{data[1].data(), data[0].data(), 3, count / 3});
        visit(kernels::AddBias{data[0].data(), data[1].data(), 0.0F, 3, count / 3});
        visit(kernels::ReluBackward{data[4].data(), data[0].data(), count});
        visit(kernels::adding(data[4].data(), data[3].data(), count));
        const DataType type = step % 2 == 0 ? DataType::kBfloat16 : DataType::kFloat16;
        for (const bool widen : {false, true})
          visit(kernels::Convert{data[4].data(), narrow.data(), type, widen, count});
      }
      return data;
    };
    const auto expected = run(PlainLoops());
    on_every_instruction_set([&] { EXPECT_EQ(run(device::run_on_cpu), expected) << count; });
  }
}

TEST(CpuKernels, SumsIntoBothArrays) {
  on_every_instruction_set([] {
    Dice dice(6);
    std::vector<float> first = dice.floats(77);
    std::vector<float> second = dice.floats(77);
    std::vector<float> expected = first;
    PlainLoops()(kernels::adding(expected.data(), second.data(), 77));
    device::sum_into_both(reinterpret_cast<std::uint8_t*>(first.data()), reinterpret_cast<std::uint8_t*>(second.data()),
                          DataType::kFloat32, 77);
    EXPECT_EQ(first, expected);
    EXPECT_EQ(second, expected);
  });
}

TEST(CpuKernels, ALargeCopyWritesJustItsBytesAtAnyAlignment) {
  std::vector<std::uint8_t> from(600'003);
  std::generate(from.begin(), from.end(), Dice(7).engine());
  on_every_instruction_set([&] {
    for (const std::size_t offset : {0, 1, 32}) {
      const Buffer pages = base::map_pages(1 << 20);
      std::uint8_t* to = pages.data<std::uint8_t>() + offset;
      device::copy_bytes(to, &from[1], from.size() - 1);
      EXPECT_TRUE(std::equal(from.begin() + 1, from.end(), to) && to[from.size() - 1] == 0) << offset;
    }
  });
}

/// The nearest value wins, and the even one on a tie: checked between every two neighbouring values of the type.
template <class Format>
void check_rounding(std::uint16_t infinity) {
  for (std::uint16_t bits = 0; bits + 1 < infinity; ++bits) {
    const float low = Format::load(bits);
    const float high = Format::load(bits + 1);
    const float middle = low + (high - low) / 2;
    ASSERT_TRUE(Format::store(low) == bits && Format::store(-low) == (bits | 0x8000) &&
                Format::store(middle) == bits + bits % 2)
        << bits;
    ASSERT_TRUE(Format::store(std::nextafter(middle, low)) == bits &&
                Format::store(std::nextafter(middle, high)) == bits + 1)
        << bits;
  }
  EXPECT_EQ(Format::store(std::numeric_limits<float>::max()), infinity);
  EXPECT_TRUE(std::isinf(Format::load(infinity)) && std::isnan(Format::load(Format::store(NAN))));
}

TEST(CpuKernels, HalfPrecisionRoundsAsIeeeSays) {
  check_rounding<base::Float16>(0x7c00);
  check_rounding<base::Bfloat16>(0x7f80);
  EXPECT_THAT((std::vector{base::Float16::load(0x3c00), base::Float16::load(0x7bff), base::Float16::load(1),
                           base::Bfloat16::load(0x4049)}),
              ElementsAre(1, 65504, 0x1p-24F, 3.140625F));
}

TEST(CpuKernels, StreamsFlushDenormalsToZero) {
  Device device = Device::cpu();
  float sum = 0;
  const float denormal = 1e-41F;
  device::launch(device.compute(), kernels::AddBias{&sum, &denormal, -1.0F, 1, 1});
  device.compute().synchronize();
  EXPECT_EQ(sum, 0.0F);
}

struct PixelByPixel {
  const kernels::NormalizeImages& kernel;

  template <class Format, std::size_t kChannels>
  void visit() const {
    for (std::size_t pixel = 0; pixel < kernel.images * kernel.pixels; ++pixel) {
      if (kernel.channels_last) {
        kernel.one<Format, kChannels, true>(pixel / kernel.pixels, pixel % kernel.pixels);
      } else {
        kernel.one<Format, kChannels, false>(pixel / kernel.pixels, pixel % kernel.pixels);
      }
    }
  }
};

TEST(CpuKernels, ALargeBatchIsNormalisedAsEachPixelIs) {
  constexpr std::size_t kImages = 3;
  constexpr std::size_t kPixels = 240'001;
  std::vector<std::uint8_t> bytes(kImages * kPixels * 3);
  std::generate(bytes.begin(), bytes.end(), Dice(5).engine());
  for (const DataType type : {DataType::kFloat32, DataType::kBfloat16}) {
    for (const bool channels_last : {false, true}) {
      std::vector<std::byte> singly(bytes.size() * size_of(type));
      kernels::NormalizeImages kernel{
          singly.data(), bytes.data(), {0.1F, 0.2F, 0.3F}, {4, 5, 6}, type, channels_last, kImages, kPixels, 3};
      kernel.dispatch(PixelByPixel{kernel});
      on_every_instruction_set([&] {
        const Buffer whole = base::map_pages(singly.size());
        kernel.values = whole.data();
        device::run_on_cpu(kernel);
        EXPECT_EQ(std::memcmp(whole.data(), singly.data(), singly.size()), 0);
      });
    }
  }
}

TEST(CpuKernels, ProductsMatchTheDefinition) {
  Dice dice(4);
  for (int trial = 0; trial < 40; ++trial) {
    const std::size_t k = trial == 0 ? 1024 : dice.between(1, 700);
    const std::size_t m = trial == 0 ? 128 : dice.between(1, 100);
    const std::size_t n = dice.between(1, 150);
    const std::vector<float> a = dice.floats(m * k);
    const std::vector<float> b = dice.floats(k * n);
    std::vector<float> c(m * n, NAN);
    const device::Gemm gemm{c.data(), a.data(), b.data(), trial % 2 == 0, trial % 4 < 2, m, n, k};
    device::run_on_cpu(gemm);
    ASSERT_LT(largest_difference(c, reference_product(gemm)), 1e-3) << trial;
  }
}

}  // namespace
}  // namespace ringside::test
