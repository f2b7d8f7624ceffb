#include <cmath>
#include <numeric>

#include "tests/contract/contract.hpp"
#include "tests/support/reference.hpp"

namespace ringside::test {
namespace {

using testing::FloatNear;

TEST(KernelContract, MultipliesEveryLayoutOfOperands) {
  Dice dice(2);
  for (int trial = 0; trial < 16; ++trial) {
    const std::size_t m = dice.between(1, 130);
    const std::size_t n = dice.between(1, 130);
    const std::size_t k = trial < 4 ? 1 : dice.between(2, 400);
    const std::vector<float> a = dice.floats(m * k);
    const std::vector<float> b = dice.floats(k * n);
    const OnDevice<> device_a(device(), a);
    const OnDevice<> device_b(device(), b);
    const OnDevice<> c(device(), std::vector<float>(m * n, NAN));
    device::Gemm gemm{c.data(), device_a.data(), device_b.data(), trial % 2 == 0, trial % 4 < 2, m, n, k};
    device::launch(device().compute(), gemm);
    gemm.a = a.data();
    gemm.b = b.data();
    EXPECT_LT(largest_difference(c.read(), reference_product(gemm)), 2e-4) << trial;
  }
}

/// The last two shapes exceed the largest grid, so that threads must take several elements each.
TEST(KernelContract, VisitsEachElementExactlyOnce) {
  for (const auto& [rows, columns] : {std::pair<std::size_t, std::size_t>{0, 5},
                                      {1, 0},
                                      {1, 1},
                                      {3, 255},
                                      {2, 257},
                                      {65'540, 1},
                                      {1, 65'535 * 256 + 3}}) {
    const OnDevice<> values(device(), std::vector<float>(rows * columns + 1, 1));
    const OnDevice<> bias(device(), std::vector<float>(columns + 1, 2));
    device::launch(device().compute(), kernels::AddBias{values.data(), bias.data(), 0, rows, columns});
    const std::vector<float> result = values.read();
    EXPECT_EQ(std::count(result.begin(), result.end(), 3), rows * columns);
    EXPECT_EQ(result.back(), 1);
  }
}

TEST(KernelContract, ScalesBytes) {
  const OnDevice<std::uint8_t> bytes(device(), {0, 51, 255});
  const OnDevice<> values(device(), {9, 9, 9});
  device::launch(device().compute(), kernels::ScaleBytes{values.data(), bytes.data(), 1.0F / 255, 3});
  EXPECT_THAT(values.read(), ElementsAre(0, FloatNear(0.2F, 1e-7F), 1));
}

TEST(KernelContract, CrossEntropyIsStableAndSafe) {
  const OnDevice<> logits(device(), {1000, 1000, -500, 500, 0, 0});
  const OnDevice<std::int64_t> labels(device(), {0, 0, -1});
  const OnDevice<> scores(device(), std::vector<float>(6));
  const OnDevice<> gradients(device(), std::vector<float>(6));
  device::launch(device().compute(),
                 kernels::SoftmaxCrossEntropy{scores.data(), gradients.data(), logits.data(), labels.data(), 2, 3, 2});
  EXPECT_THAT(scores.read(), ElementsAre(FloatNear(std::log(2.0F), 1e-6F), 1, 1000, 0, testing::IsNan(), 0));
  EXPECT_THAT(gradients.read(), ElementsAre(-1, 1, -2, 2, 1, 1));
}

}  // namespace
}  // namespace ringside::test
