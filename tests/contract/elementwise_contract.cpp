// The kernels that a GPU runs with wide loads, against their definitions.

#include <cmath>
#include <cstring>

#include "tests/contract/guarded.hpp"
#include "tests/support/reference.hpp"

namespace ringside::test {
namespace {

std::vector<std::uint8_t> random_bytes(Dice& dice, std::size_t count) {
  std::vector<std::uint8_t> bytes(count);
  for (std::uint8_t& byte : bytes) byte = dice.between(0, 255);
  return bytes;
}

TEST(KernelContract, FillsScalesAndGatesAtAnyOffset) {
  Dice dice(1);
  for_awkward_arrays([&](std::size_t count, std::size_t offset, std::size_t other) {
    const Guarded<> values(dice.floats(count), offset);
    device::launch(device().compute(), kernels::Fill{values.data(), 7, count});
    EXPECT_TRUE(values.read() == std::vector<float>(count, 7));

    const std::vector<std::uint8_t> bytes = random_bytes(dice, count);
    const std::vector<float> outputs = dice.floats(count);
    const Guarded<std::uint8_t> device_bytes(bytes, other);
    const Guarded<> device_outputs(outputs, other);
    device::launch(device().compute(), kernels::ScaleBytes{values.data(), device_bytes.data(), 2, count});
    device::launch(device().compute(), kernels::ReluBackward{values.data(), device_outputs.data(), count});
    std::vector<float> expected(count);
    for (std::size_t i = 0; i < count; ++i) expected[i] = outputs[i] > 0 ? 2 * bytes[i] : 0;
    EXPECT_EQ(largest_difference(values.read(), expected), 0);
  });
}

/// The bytes of numbers that the type holds exactly, or that an integer type truncates.
std::vector<std::uint8_t> stored_as(DataType type, const std::vector<double>& numbers) {
  std::vector<std::uint8_t> bytes(numbers.size() * size_of(type));
  base::with_format(type, [&]<class Format>(Format) {
    for (std::size_t i = 0; i < numbers.size(); ++i) {
      const auto stored = Format::store(static_cast<decltype(Format::load(0))>(numbers[i]));
      std::memcpy(&bytes[i * sizeof stored], &stored, sizeof stored);
    }
  });
  return bytes;
}

void expect_combined(DataType type, std::size_t count, std::size_t offset, std::size_t other) {
  Dice dice(count);
  std::vector<double> expected(count);
  for (double& value : expected) value = dice.between(0, 60);
  const Guarded<std::uint8_t> values(stored_as(type, expected), offset * size_of(type));
  for (const Reduction reduction : {Reduction::kMax, Reduction::kMin, Reduction::kSum, Reduction::kMean}) {
    std::vector<double> terms(count);
    for (std::size_t i = 0; i < count; ++i) {
      terms[i] = dice.between(0, 60);
      if (reduction == Reduction::kMax) expected[i] = std::max(expected[i], terms[i]);
      if (reduction == Reduction::kMin) expected[i] = std::min(expected[i], terms[i]);
      if (reduction == Reduction::kSum) expected[i] += terms[i];
      if (reduction == Reduction::kMean) expected[i] /= 4;
    }
    const Guarded<std::uint8_t> device_terms(stored_as(type, terms), other * size_of(type));
    const std::uint8_t* given = reduction == Reduction::kMean ? nullptr : device_terms.data();
    device::launch(device().compute(), kernels::Combine{values.data(), given, type, reduction, 4, count});
    EXPECT_TRUE(values.read() == stored_as(type, expected)) << "reduction " << static_cast<int>(reduction);
  }
}

TEST(KernelContract, CombinesEveryTypeAtAnyOffset) {
  using enum DataType;
  for (const DataType type : {kUint8, kInt8, kInt32, kUint32, kInt64, kUint64, kBfloat16, kFloat16, kFloat64}) {
    SCOPED_TRACE(static_cast<int>(type));
    expect_combined(type, 1031, 0, 0);
    expect_combined(type, 1031, 1, 1);
    expect_combined(type, 1031, 0, 1);
    expect_combined(type, 1, 1, 1);
  }
  for_awkward_arrays([](std::size_t count, std::size_t offset, std::size_t other) {
    expect_combined(kFloat32, count, offset, other);
  });
}

/// To this many significant bits, with ties to even.
float rounded_to(int bits, float value) {
  int exponent = 0;
  const double fraction = std::frexp(value, &exponent);
  return static_cast<float>(std::ldexp(std::nearbyint(std::ldexp(fraction, bits)), exponent - bits));
}

TEST(KernelContract, NarrowsAndWidensAtAnyOffset) {
  Dice dice(2);
  for_awkward_arrays([&](std::size_t count, std::size_t offset, std::size_t other) {
    for (const auto& [type, bits] : {std::pair{DataType::kBfloat16, 8}, {DataType::kFloat16, 11}}) {
      std::vector<float> values = dice.floats(count);
      for (float& value : values) value += std::copysign(0.01F, value);  // Clear of float16's subnormal numbers.
      const Guarded<> wide(values, offset);
      const Guarded<std::uint16_t> narrow(std::vector<std::uint16_t>(count), other);
      device::launch(device().compute(), kernels::Convert{wide.data(), narrow.data(), type, false, count});
      device::launch(device().compute(), kernels::Convert{wide.data(), narrow.data(), type, true, count});
      for (float& value : values) value = rounded_to(bits, value);
      EXPECT_EQ(largest_difference(wide.read(), values), 0) << bits;
      static_cast<void>(narrow.read());
    }
  });
}

/// Steps of both optimizers, with the plan's `gradient_scale`, against their formulas in double precision.
void expect_steps(float clip, std::size_t count, std::size_t offset, std::size_t other) {
  Dice dice(count);
  const std::vector<float> gradients = dice.floats(count);
  std::vector<float> weights = dice.floats(count);
  std::vector<float> velocity = dice.floats(count);
  std::vector<float> mean = dice.floats(count);
  std::vector<float> variance = dice.floats(count);
  for (float& value : variance) value += 2;
  kernels::StepScalars plan{};
  plan.gradient_scale = clip;
  plan.step_size = 0.25F;
  plan.deviation_scale = 3;
  const OnDevice<kernels::StepScalars> scalars(device(), {plan});
  const Guarded<> g(gradients, other);
  const Guarded<> w(weights, offset);
  const Guarded<> u(velocity, offset);
  const Guarded<> m(mean, offset);
  const Guarded<> v(variance, offset);
  device::launch(device().compute(), kernels::SgdStep{w.data(), u.data(), g.data(), scalars.data(), 0.9F, 0.1F, count});
  device::launch(device().compute(), kernels::AdamWStep{w.data(), m.data(), v.data(), g.data(), scalars.data(), 0.8F,
                                                        0.7F, 0.01F, 0.95F, count});
  for (std::size_t i = 0; clip >= 0 && i < count; ++i) {
    const double gradient = static_cast<double>(clip) * gradients[i];
    const double direction = 0.9 * velocity[i] + gradient + 0.1 * weights[i];
    const double first = 0.8 * mean[i] + 0.2 * gradient;
    const double second = 0.7 * variance[i] + 0.3 * gradient * gradient;
    weights[i] =
        static_cast<float>(0.95 * (weights[i] - 0.25 * direction) - 0.25 * first / (3 * std::sqrt(second) + 0.01));
    velocity[i] = static_cast<float>(direction);
    mean[i] = static_cast<float>(first);
    variance[i] = static_cast<float>(second);
  }
  const double bound = clip >= 0 ? 1e-6 : 0;
  EXPECT_LE(largest_difference(w.read(), weights), bound);
  EXPECT_LE(largest_difference(u.read(), velocity), bound);
  EXPECT_LE(largest_difference(m.read(), mean), bound);
  EXPECT_LE(largest_difference(v.read(), variance), bound);
}

TEST(KernelContract, OptimizersStepAtAnyOffset) {
  for_awkward_arrays(
      [](std::size_t count, std::size_t offset, std::size_t other) { expect_steps(0.5F, count, offset, other); });
}

TEST(KernelContract, ASkippedStepChangesNothing) { expect_steps(-1, 1031, 1, 1); }

/// The scales and offsets make every value exact in bfloat16.
void expect_images(kernels::NormalizeImages kernel, std::size_t offset, std::size_t other) {
  Dice dice(kernel.pixels);
  const std::size_t image_size = kernel.pixels * kernel.channels;
  const std::vector<std::uint8_t> bytes = random_bytes(dice, kernel.images * image_size);
  std::vector<double> expected(bytes.size());
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    const std::size_t channel = at % kernel.channels;
    const std::size_t planar = at - at % image_size + channel * kernel.pixels + at % image_size / kernel.channels;
    expected[kernel.channels_last ? at : planar] = bytes[at] * kernel.scale[channel] + kernel.offset[channel];
  }
  const Guarded<std::uint8_t> in(bytes, other);
  const Guarded<std::uint8_t> out(std::vector<std::uint8_t>(bytes.size() * size_of(kernel.type)),
                                  offset * size_of(kernel.type));
  kernel.bytes = in.data();
  kernel.values = reinterpret_cast<std::byte*>(out.data());
  device::launch(device().compute(), kernel);
  EXPECT_TRUE(out.read() == stored_as(kernel.type, expected))
      << kernel.images << " x " << kernel.pixels << " x " << kernel.channels << " of " << size_of(kernel.type)
      << " bytes at " << offset << " and " << other << ", channels last: " << kernel.channels_last;
}

TEST(KernelContract, NormalisesImagesAtAnyOffset) {
  for (std::size_t form = 0; form < 16; ++form) {
    const DataType type = form % 2 == 0 ? DataType::kFloat32 : DataType::kBfloat16;
    const auto images = [&](std::size_t count, std::size_t pixels) {
      return kernels::NormalizeImages{nullptr,       nullptr, {1, 2, 4, 8}, {-1, -20, -120, -800}, type,
                                      form % 4 >= 2, count,   pixels,       form / 4 + 1};
    };
    for (const std::size_t pixels : {1, 8, 12, 67}) expect_images(images(19, pixels), 0, 0);
    expect_images(images(0, 8), 0, 0);
    expect_images(images(2, 64), 1, 0);
    expect_images(images(2, 64), 0, 2);
    expect_images(images(2, 33'000), 0, 0);
  }
}

}  // namespace
}  // namespace ringside::test
