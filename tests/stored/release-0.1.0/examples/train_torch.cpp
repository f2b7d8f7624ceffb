// LibTorch training loops on any number of ranks.
// train_torch [DATA [FOLDER EPOCHS]]

#include <torch/nn/modules/activation.h>
#include <torch/nn/modules/container/sequential.h>
#include <torch/nn/modules/linear.h>
#include <torch/optim/adamw.h>
#include <torch/serialize.h>

#include <iostream>

#include <ringside/torch.hpp>
namespace rs = ringside;
namespace nn = torch::nn;

/// The marked lines are all that Ringside adds.
int train_one_epoch(int argc, char** argv, const char* data) {
  return rs::run(argc, argv, [&](rs::Context& context) {  // 1
    nn::Sequential model(nn::Flatten(), nn::Linear(784, 256), nn::ReLU(), nn::Linear(256, 10));
    rs::torch::DataParallel parallel(context, *model);                                        // 2
    rs::Loader loader(context.device(), rs::open_dataset(data), {.shard = context.shard()});  // 3
    torch::optim::AdamW optimizer(model->parameters());
    for (const rs::Batch& batch : loader) {
      const auto [images, labels] = parallel.tensors(batch);  // 4
      optimizer.zero_grad();
      torch::cross_entropy_loss(model->forward(images / 255), labels).backward();
      optimizer.step();
    }
    context.print(parallel.report());  // 5
  });
}

double accuracy(nn::Sequential& model, rs::torch::DataParallel& parallel, rs::Loader& test_loader) {
  const torch::NoGradGuard no_grad;
  torch::Tensor counts = torch::zeros({2}, parallel.device());
  for (const rs::Batch& batch : test_loader) {
    const auto [images, labels] = parallel.tensors(batch);
    counts[0] += model->forward(images / 255).argmax(1).eq(labels).sum();
    counts[1] += labels.size(0);
  }
  counts = parallel.sum(counts);
  return (counts[0] / counts[1]).item<double>();
}

/// Validates and saves after each epoch, and resumes. Every rank must be able to read the folder.
void train_and_resume(rs::Context& context, const char* data, const std::filesystem::path& folder, int epochs) {
  const auto file = [&](int epoch, const char* name) { return (folder / (std::to_string(epoch) + name)).string(); };
  int epoch = epochs;
  while (epoch > 0 && !std::filesystem::exists(file(epoch, ".done"))) --epoch;

  torch::manual_seed(0);
  nn::Sequential model(nn::Flatten(), nn::Linear(784, 256), nn::ReLU(), nn::Linear(256, 10));
  rs::Loader loader(context.device(), rs::open_dataset(data), {.shard = context.shard(), .drop_last = true});
  rs::Loader test_loader(context.device(), rs::open_test_dataset(data), {.shard = context.shard()});
  if (epoch > 0) torch::load(model, file(epoch, ".model"), torch::kCPU);  // Before DataParallel.
  rs::torch::DataParallel parallel(context, *model);
  torch::optim::AdamW optimizer(model->parameters());
  if (epoch > 0) torch::load(optimizer, file(epoch, ".optimizer"), parallel.device());  // On every rank.
  loader.seek(epoch * loader.batches_per_epoch());

  while (epoch++ < epochs) {
    model->train();
    for (const rs::Batch& batch : loader) {
      const auto [images, labels] = parallel.tensors(batch);
      optimizer.zero_grad();
      torch::cross_entropy_loss(model->forward(images / 255), labels).backward();
      optimizer.step();
    }
    model->eval();
    const double score = accuracy(model, parallel, test_loader);
    if (context.rank() != 0) continue;
    std::cout << "Epoch " << epoch << ": accuracy " << score << '\n';
    std::filesystem::create_directories(folder);
    torch::save(model, file(epoch, ".model"));
    torch::save(optimizer, file(epoch, ".optimizer"));
    std::filesystem::create_directory(file(epoch, ".done"));
  }
  context.print(parallel.report());
}

int main(int argc, char** argv) {
  const char* data = argc > 1 ? argv[1] : "/usr/share/datasets/fashion-mnist/train";
  if (argc < 4) return train_one_epoch(argc, argv, data);
  return rs::run(argc, argv,
                 [&](rs::Context& context) { train_and_resume(context, data, argv[2], std::stoi(argv[3])); });
}
