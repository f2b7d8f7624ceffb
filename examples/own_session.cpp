// A program that keeps its own main and its own logging, and reads figures from the report.

#include <iostream>

#include <ringside/ringside.hpp>
namespace rs = ringside;

namespace {

void train(rs::Context& context) {
  rs::Loader loader(context.device(), rs::open_dataset("synthetic:samples=2560,shape=784,classes=10"),
                    {.shard = context.shard()});
  rs::Mlp model({784, 64, 10});
  rs::Trainer trainer(context, model, rs::AdamW{});
  for (const rs::Batch& batch : loader) trainer.step(batch);
  const rs::Report report = trainer.report();
  if (context.rank() == 0)
    std::cout << report.steps << " steps, with a median of " << report.step_seconds.median << " s\n";
}

}  // namespace

int main() {
  try {
    rs::Session session({.log = [](rs::LogLevel level, std::string_view message) {
      if (level != rs::LogLevel::kInfo) std::clog << message << '\n';
    }});
    try {
      train(session.context());
    } catch (...) {
      session.fail(std::current_exception());  // Tells the other ranks, and throws JobFailed.
    }
    session.close();
  } catch (const rs::JobFailed& failure) {
    return failure.status();  // Its cause has been logged.
  }
}
