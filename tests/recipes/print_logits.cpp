// print_logits WEIGHTS DATA OUT   Writes a built-in network's logits for one batch of all the data, as float32.

#include <fstream>

#include "models/torch/layers.hpp"

namespace rs = ringside;

int main(int argc, char** argv) {
  return rs::run(argc, argv, [&](rs::Context& context) {
    const rs::Weights weights(argv[1]);
    const auto data = rs::open_dataset(argv[2], {.default_transform = weights.transform()});
    const auto model =
        rs::make_model(context, {.spec = rs::spec_on_device(*data), .weights = weights, .keep_head = true});
    rs::Loader loader(context.device(), data, {.global_batch = data->size(), .shuffle = false});
    rs::Trainer trainer(context, *model, rs::Sgd{});
    trainer.prepare(loader);
    trainer.load_weights(weights);
    trainer.evaluate(loader);  // The module now has the trainer's weights.

    const rs::Batch& batch = loader.next();
    context.device().compute().synchronize();
    auto& network = dynamic_cast<rs::networks::Layer&>(dynamic_cast<rs::torch::Model&>(*model).module());
    const at::NoGradGuard no_grad;
    const at::Tensor logits = network(rs::torch::detail::fields_of(batch, at::kCPU)["input"]).contiguous();
    std::ofstream(argv[3], std::ios::binary)
        .write(static_cast<const char*>(logits.const_data_ptr()), static_cast<std::streamsize>(logits.nbytes()));
  });
}
