// Trains a classifier on Fashion-MNIST. Run it as `./train_mlp`, or as `mpirun -np 8 ./train_mlp`.
#include <ringside/ringside.hpp>
namespace rs = ringside;

int main(int argc, char** argv) {
  const char* data = argc > 1 ? argv[1] : "/usr/share/datasets/fashion-mnist/train";
  return rs::run(argc, argv, [&](rs::Context& context) {
    rs::Loader loader(context.device(), rs::open_dataset(data), {.shard = context.shard(), .global_batch = 256});
    rs::Mlp model({784, 512, 512, 10});
    rs::Trainer trainer(context, model, rs::AdamW{.learning_rate = 1e-3F});
    for (int epoch = 0; epoch < 3; ++epoch) {
      for (const rs::Batch& batch : loader) trainer.step(batch);
    }
    context.print(trainer.report());
  });
}
