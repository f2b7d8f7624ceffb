// The kernels that sum, against double precision.

#include <cmath>

#include "runtime/train/squared_norm.hpp"
#include "tests/contract/guarded.hpp"
#include "tests/support/reference.hpp"

namespace ringside::test {
namespace {

/// Whole numbers, whose sums are exact in any order, so that one missed or repeated term shows.
std::vector<float> whole_numbers(Dice& dice, std::size_t count) {
  std::vector<float> values(count);
  for (float& value : values) value = static_cast<float>(dice.between(1, 3) * (dice.one_in(2) ? 1 : -1));
  return values;
}

double sum_of_squares(const std::vector<float>& values) {
  double sum = 0;
  for (const double value : values) sum += value * value;
  return sum;
}

float measured(train::SquaredNorm& squares, const std::vector<std::vector<float>>& arrays, std::size_t offset) {
  squares.reset();
  for (const std::vector<float>& values : arrays) {
    const Guarded<> array(values, offset);
    squares.add(device().compute(), array.data(), values.size());
    device().compute().synchronize();
  }
  const Guarded<> total({NAN}, 0);
  squares.total(device().compute(), total.data());
  return total.read()[0];
}

TEST(KernelContract, SumsEachColumn) {
  Dice dice(1);
  for (const std::size_t columns : {1, 2, 3, 10, 32, 33, 100}) {
    for (const std::size_t rows : {0, 1, 7, 129, 1030}) {
      const std::vector<float> values = whole_numbers(dice, rows * columns);
      std::vector<float> expected(columns);
      for (std::size_t at = 0; at < values.size(); ++at) expected[at % columns] += values[at];
      const Guarded<> matrix(values, rows % 4);
      const Guarded<> sums(std::vector<float>(columns, NAN), 1);
      device::launch(device().compute(), kernels::SumColumns{sums.data(), matrix.data(), rows, columns});
      EXPECT_EQ(sums.read(), expected) << rows << " x " << columns;
    }
  }
}

TEST(KernelContract, CountsEachSquareOnce) {
  Dice dice(2);
  train::SquaredNorm squares(device());
  EXPECT_EQ(measured(squares, {}, 0), 0);
  for (const std::size_t count : kAwkwardCounts) {
    // The second array needs more lanes than the first, or fewer. The last measurement's are still there.
    const std::vector arrays{whole_numbers(dice, count), whole_numbers(dice, 40'002), whole_numbers(dice, 6)};
    const double expected = sum_of_squares(arrays[0]) + sum_of_squares(arrays[1]) + sum_of_squares(arrays[2]);
    EXPECT_EQ(measured(squares, arrays, count % 3), expected) << count;
    EXPECT_EQ(measured(squares, {arrays[0]}, 0), sum_of_squares(arrays[0])) << count;
  }
}

TEST(KernelContract, ANormHasTheSameBitsWhereverItsValuesLie) {
  train::SquaredNorm squares(device());
  const std::vector<float> values = Dice(3).floats(300'007);
  const float first = measured(squares, {values}, 0);
  EXPECT_NEAR(first / sum_of_squares(values), 1, 2e-6);
  for (const std::size_t offset : {0, 1, 2}) EXPECT_EQ(measured(squares, {values}, offset), first);
}

TEST(KernelContract, OneValueThatIsNotFiniteSpoilsANorm) {
  train::SquaredNorm squares(device());
  for (const std::size_t place : {0, 20'001, 40'002}) {
    std::vector<float> values(40'003, 1);
    values[place] = place == 0 ? NAN : -INFINITY;
    EXPECT_FALSE(std::isfinite(measured(squares, {values, {1}}, 0))) << place;
  }
}

void expect_cross_entropy(std::size_t samples, std::size_t classes) {
  SCOPED_TRACE(testing::Message() << samples << " x " << classes);
  Dice dice(classes);
  const std::vector<float> logits = whole_numbers(dice, samples * classes);  // With many ties for the best.
  std::vector<std::int64_t> labels;
  std::vector<float> scores;
  std::vector<float> gradients;
  for (std::size_t sample = 0; sample < samples; ++sample) {
    const float* row = &logits[sample * classes];
    const std::int64_t best = std::max_element(row, row + classes) - row;
    const std::int64_t label = dice.one_in(2) ? best : dice.between(0, static_cast<int>(classes) - 1);
    double partition = 0;
    for (std::size_t i = 0; i < classes; ++i) partition += std::exp(double{row[i]});
    for (std::size_t i = 0; i < classes; ++i) {
      const double target = static_cast<std::int64_t>(i) == label ? 1 : 0;
      gradients.push_back(static_cast<float>(0.5 * (std::exp(double{row[i]}) / partition - target)));
    }
    labels.push_back(label);
    scores.push_back(static_cast<float>(std::log(partition) - row[label]));
    scores.push_back(label == best ? 1 : 0);
  }
  const Guarded<> device_logits(logits, 1);
  const Guarded<std::int64_t> device_labels(labels, 0);
  const Guarded<> device_scores(std::vector<float>(scores.size(), NAN), 0);
  const Guarded<> device_gradients(std::vector<float>(gradients.size(), NAN), 1);
  device::launch(device().compute(),
                 kernels::SoftmaxCrossEntropy{device_scores.data(), device_gradients.data(), device_logits.data(),
                                              device_labels.data(), 0.5F, samples, classes});
  EXPECT_LT(largest_difference(device_scores.read(), scores), 2e-5);
  EXPECT_LT(largest_difference(device_gradients.read(), gradients), 1e-6);
}

TEST(KernelContract, CrossEntropyMatchesItsDefinition) {
  for (const std::size_t classes : {1, 2, 10, 17, 33, 127, 1001}) {
    for (const std::size_t samples : {0, 1, 5, 131}) expect_cross_entropy(samples, classes);
  }
  expect_cross_entropy(2051, 10);
}

}  // namespace
}  // namespace ringside::test
