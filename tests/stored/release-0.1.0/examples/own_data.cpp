// The loader alone, with no MPI and no trainer: on a data set written by hand, and on images with a step of their own.

#include <cstdio>
#include <cstring>

#include <ringside/ringside.hpp>
namespace rs = ringside;

struct Squares : rs::Dataset {
  std::size_t size() const override { return 1000; }
  rs::SampleSpec spec() const override { return {.input = {rs::DataType::kFloat32, {1}}, .classes = 2}; }
  void read(std::size_t index, const rs::Sample& sample) const override {
    const auto input = static_cast<float>(index * index);
    const std::int64_t label = index % 2;
    std::memcpy(sample.input.data(), &input, sizeof input);
    std::memcpy(sample.target.data(), &label, sizeof label);
  }
};

void count(rs::Device& device, const std::shared_ptr<const rs::Dataset>& data) {
  std::size_t samples = 0;
  rs::Loader loader(device, data, {.global_batch = 256});
  for (const rs::Batch& batch : loader) samples += batch.size;  // Its inputs and targets are on the device.
  std::printf("%zu samples\n", samples);
}

int main(int argc, char** argv) try {
  const char* path = argc > 1 ? argv[1] : "/usr/share/datasets/fashion-mnist/t10k";
  rs::Device device = rs::Device::cpu();
  count(device, std::make_shared<Squares>());

  const auto invert = [](const rs::Image& image, std::uint64_t /*seed*/) {
    for (std::uint8_t& value : image.pixels) value = 255 - value;
  };
  auto data = rs::open_dataset(path, {.transform = "resize:64x64,invert,normalize", .steps = {{"invert", invert}}});
  count(device, data);
} catch (const rs::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
