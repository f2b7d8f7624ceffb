#include <cstring>

#include "platform/device/cpu/blas.hpp"
#include "platform/device/cpu/elementwise.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/reference.hpp"

namespace ringside::test {
namespace {

TEST(CpuKernels, EveryInstructionSetGivesTheBitsOfAPlainLoop) {
  for (const std::size_t count : {0, 1, 15, 513, 2050}) {
    const auto run = [&](auto visit) {
      Dice dice(3);
      kernels::StepScalars scalars{};
      visit(kernels::PlanStep{&scalars, 0, 0.01, 0.9, 0.999});
      std::vector<std::vector<float>> data{dice.floats(count), dice.floats(count), std::vector<float>(count),
                                           dice.floats(count)};
      for (int step = 0; step < 3; ++step) {
        visit(kernels::AdamWStep{data[0].data(), data[1].data(), data[2].data(), data[3].data(), &scalars, 0.9F, 0.999F,
                                 1e-8F, 0.99F, count});
        visit(kernels::SgdStep{data[3].data(), data[1].data(), data[0].data(), &scalars, 0.9F, 0.01F, count});
        visit(kernels::SumSquares{data[1].data(), data[0].data(), std::min<std::size_t>(count, 100), count, 70});
        visit(kernels::SumColumns{data[1].data(), data[0].data(), 3, count / 3});
        visit(kernels::AddBias{data[0].data(), data[1].data(), 0.0F, 3, count / 3});
      }
      return data;
    };
    const auto expected = run([](auto kernel) {
      for (std::size_t row = 0; row < kernel.extent().rows; ++row) {
        for (std::size_t column = 0; column < kernel.extent().columns; ++column) kernel(row, column);
      }
    });
    for (const auto set :
         {device::InstructionSet::kBaseline, device::InstructionSet::kAvx2, device::InstructionSet::kAvx512}) {
      if (set > device::best_instruction_set()) continue;
      EXPECT_EQ(run([&](auto kernel) { device::run_elementwise(kernel, set); }), expected)
          << device::name_of(set) << " " << count;
    }
  }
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

TEST(CpuKernels, ALargeBatchIsNormalisedAsEachPixelIs) {
  constexpr std::size_t kImages = 3;
  constexpr std::size_t kPixels = 240'001;
  std::vector<std::uint8_t> bytes(kImages * kPixels * 3);
  std::generate(bytes.begin(), bytes.end(), Dice(5).engine());
  for (const DataType type : {DataType::kFloat32, DataType::kBfloat16}) {
    for (const bool channels_last : {false, true}) {
      std::vector<std::byte> whole(bytes.size() * size_of(type));
      std::vector<std::byte> singly(whole.size());
      kernels::NormalizeImages kernel{whole.data(),  bytes.data(), {1, 2, 3}, {4, 5, 6}, type,
                                      channels_last, kImages,      kPixels,   3};
      device::run_elementwise(kernel);
      kernel.values = singly.data();
      for (std::size_t pixel = 0; pixel < kImages * kPixels; ++pixel) kernel(pixel / kPixels, pixel % kPixels);
      EXPECT_TRUE(whole == singly);
    }
  }
}

TEST(CpuKernels, TiledProductsMatchTheDefinition) {
  device::Blas blas;
  Dice dice(4);
  for (int trial = 0; trial < 40; ++trial) {
    const std::size_t k = trial == 0 ? 1024 : dice.between(1, 700);
    const std::size_t m = trial == 0 ? 128 : dice.between(1, 100);
    const std::size_t n = dice.between(1, 150);
    const std::vector<float> a = dice.floats(m * k);
    const std::vector<float> b = dice.floats(k * n);
    std::vector<float> c(m * n, NAN);
    const device::Gemm gemm{c.data(), a.data(), b.data(), trial % 2 == 0, trial % 4 < 2, m, n, k};
    ASSERT_TRUE(device::Blas::fits_in_tiles(gemm));
    blas.multiply_in_tiles(gemm);
    ASSERT_LT(largest_difference(c, reference_product(gemm)), 1e-3) << trial;
    if (!device::Blas::fits_in_registers(gemm)) continue;
    std::fill(c.begin(), c.end(), NAN);
    blas.multiply_in_registers(gemm);
    ASSERT_LT(largest_difference(c, reference_product(gemm)), 1e-3) << trial;
  }
  EXPECT_FALSE(device::Blas::fits_in_tiles({nullptr, nullptr, nullptr, true, false, 129, 1, 1024}));
  EXPECT_FALSE(device::Blas::fits_in_tiles({nullptr, nullptr, nullptr, true, false, 1, 1, 1025}));
}

}  // namespace
}  // namespace ringside::test
