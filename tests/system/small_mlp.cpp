// small_mlp FOLDER STEPS   Trains an MLP whose checkpoint is small enough to store, and prints the report as JSON.
// tests/oracles/release_files.py builds it against release 0.1.0 too, so it uses only the API of that release.

#include <cstdio>
#include <string>

#include <ringside/ringside.hpp>

namespace rs = ringside;

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): run catches what the body throws
  if (argc != 3) return 2;
  const auto body = [&](rs::Context& context) {
    rs::Loader loader(context.device(), rs::open_dataset("synthetic:shape=6,type=float32,classes=4,samples=50"),
                      {.shard = context.shard(), .global_batch = 8});
    rs::Mlp model({6, 5, 4});
    rs::Trainer trainer(context, model, rs::AdamW{.learning_rate = 0.05F}, {.clip_norm = 1});
    for (auto step = trainer.resume(loader, {.folder = argv[1]}); step < std::stoul(argv[2]); ++step)
      trainer.step(loader.next());
    trainer.save();
    const std::string report = rs::to_json(trainer.report());
    if (context.rank() == 0) std::fputs(report.c_str(), stdout);
  };
  return rs::run(argc, argv, body, {.device = rs::DeviceChoice::kCpu});
}
