// Fine-tunes a published ResNet on a folder of photographs, validates after each epoch, and exports the best weights.
// fine_tune WEIGHTS DATA CHECKPOINTS EXPORT

#include <ringside/ringside.hpp>
namespace rs = ringside;

int main(int argc, char** argv) {
  return rs::run(argc, argv, [&](rs::Context& context) {
    if (argc != 5) throw rs::InputError("usage: fine_tune WEIGHTS DATA CHECKPOINTS EXPORT");
    const rs::Weights weights(argv[1]);
    const rs::DatasetOptions reading{.default_transform = weights.transform()};
    const auto data = rs::open_dataset(argv[2], reading);
    const auto model = rs::make_model(context, {.spec = rs::spec_on_device(*data), .weights = weights});

    const rs::LoaderOptions loading{.shard = context.shard(), .global_batch = 32, .layout = model->input_layout()};
    rs::Loader loader(context.device(), data, loading);
    rs::Loader test_loader(context.device(), rs::open_test_dataset(argv[2], reading), loading);
    rs::Trainer trainer(context, *model, rs::AdamW{.learning_rate = 1e-2F},
                        {.groups = {{.pattern = "*", .frozen = true}, {.pattern = "fc", .frozen = false}}});
    trainer.validate_with(test_loader,
                          {.every_steps = loader.batches_per_epoch(), .metric = "accuracy", .patience = 1});

    std::uint64_t step = trainer.resume(loader, {.folder = argv[3]});
    trainer.load_weights(weights);  // Unless there was a checkpoint.
    for (; step < 3 * loader.batches_per_epoch() && !trainer.should_stop(); ++step) trainer.step(loader.next());
    trainer.save();
    trainer.export_weights(argv[4]);
    context.print(trainer.report());
  });
}
