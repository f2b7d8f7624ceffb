// A model and a data set written by hand: a line fitted to points, with checkpoints.
// It computes on the CPU. CUDA code would launch its kernels on `pass.stream().native_handle()` instead.

#include <algorithm>
#include <cstdio>
#include <cstring>

#include <ringside/ringside.hpp>
namespace rs = ringside;

namespace {

class Points final : public rs::Dataset {
 public:
  [[nodiscard]] std::size_t size() const override { return 1000; }
  [[nodiscard]] rs::SampleSpec spec() const override {
    return {.input = {rs::DataType::kFloat32}, .target = {rs::DataType::kFloat32}};
  }
  void read(std::size_t index, const rs::Sample& sample) const override {
    const float x = static_cast<float>(index) / 500 - 1;
    const float y = 3 * x + 2;
    std::memcpy(sample.input.data(), &x, sizeof x);
    std::memcpy(sample.target.data(), &y, sizeof y);
  }
};

class Line final : public rs::Model {
 public:
  [[nodiscard]] std::vector<rs::Parameter> parameters() const override { return {{"slope_and_offset", {2}}}; }
  void initialise(std::size_t /*parameter*/, std::span<float> values, std::uint64_t /*seed*/) const override {
    std::fill(values.begin(), values.end(), 0.0F);
  }
  void prepare(rs::Device& device, const rs::SampleSpec& /*spec*/, std::size_t max_batch) override {
    errors_ = device.allocate(max_batch * sizeof(float));
  }

  void forward(rs::Pass& pass) override {
    pass.stream().enqueue(
        [batch = pass.batch(), line = pass.weights(0), scores = pass.scores(), errors = errors_.data<float>()] {
          for (std::size_t i = 0; i < batch.size; ++i) {
            errors[i] = line[0] * static_cast<const float*>(batch.inputs)[i] + line[1] -
                        static_cast<const float*>(batch.targets)[i];
            scores[2 * i] = errors[i] * errors[i];
            scores[2 * i + 1] = 0;
          }
        });
  }

  void backward(rs::Pass& pass) override {
    pass.stream().enqueue([batch = pass.batch(), gradient = pass.gradient(0), errors = errors_.data<float>()] {
      gradient[0] = gradient[1] = 0;
      for (std::size_t i = 0; i < batch.size; ++i) {
        const float slope = 2 * errors[i] / static_cast<float>(batch.global_size);
        gradient[0] += slope * static_cast<const float*>(batch.inputs)[i];
        gradient[1] += slope;
      }
    });
    pass.gradient_ready(0);
  }

 private:
  rs::Buffer errors_;
};

}  // namespace

int main(int argc, char** argv) {
  const auto body = [&](rs::Context& context) {
    rs::Loader loader(context.device(), std::make_shared<Points>(), {.shard = context.shard(), .global_batch = 50});
    Line model;
    rs::Trainer trainer(context, model, rs::Sgd{.learning_rate = 0.1F});
    for (auto step = trainer.resume(loader, {.folder = argc > 1 ? argv[1] : "checkpoints"}); step < 200; ++step)
      trainer.step(loader.next());
    trainer.save();
    const std::vector<float> line = trainer.weights(0);
    if (context.rank() == 0) std::printf("y = %.3f x + %.3f\n", line[0], line[1]);
  };
  return rs::run(argc, argv, body, {.device = rs::DeviceChoice::kCpu});
}
