// A host program that keeps its own `main`, log and exit status. It uses only the API, through libringside.so.
// own_main CASE, where the cases are in `perform`.

#include <chrono>
#include <cstdio>
#include <stdexcept>
#include <string>
#include <thread>

#include <ringside/ringside.hpp>

namespace rs = ringside;

namespace {

void say(const std::string& line) {
  std::puts(line.c_str());
  std::fflush(stdout);
}

void train(rs::Context& context) {
  rs::Loader loader(context.device(), rs::open_dataset("synthetic:samples=64,shape=6,classes=3"),
                    {.shard = context.shard(), .global_batch = 8});
  rs::Mlp model({6, 3});
  rs::Trainer trainer(context, model, rs::Sgd{});
  for (const rs::Batch& batch : loader) trainer.step(batch);
  const rs::Report report = trainer.report();
  context.print(report);
  if (context.rank() == 0) say(rs::to_json(report) + "median " + std::to_string(report.step_seconds.median * 1e9));
}

void sum(rs::Context& context) {
  const rs::Buffer value = context.communicator().allocate(sizeof(float));
  *value.data<float>() = 1;
  context.communicator().all_reduce(value.data<float>(), 1, context.device().compute());
  context.device().compute().synchronize();
  say("sum " + std::to_string(*value.data<float>()));
}

void perform(const std::string& name, rs::Session& session) {
  rs::Context& context = session.context();
  const bool is_last = context.rank() + 1 == context.world_size();
  if (name == "train") train(context);
  if (name == "sum") {
    if (is_last) static_cast<void>(context.communicator());  // Only asking for it is not collective.
    sum(context);
  }
  if (name == "unwind" && is_last) throw std::runtime_error("the program's own");
  if (name == "fail" && is_last) session.fail(std::make_exception_ptr(rs::InputError("a bad setting")));
  if (name == "abandoned" || name == "unconnected") {
    if (name == "abandoned") sum(context);
    if (is_last) session.fail(std::make_exception_ptr(rs::InputError("a bad setting")));
    context.communicator().barrier(context.device().compute());
    context.device().compute().synchronize();
  }
  if (name == "late" && is_last) std::this_thread::sleep_for(std::chrono::seconds(5));
  if (name != "forget") session.close();
}

}  // namespace

int main(int argc, char** argv) {
  const std::string name = argc > 1 ? argv[1] : "";
  const auto log = [](rs::LogLevel level, std::string_view message) {
    say((level == rs::LogLevel::kError ? "logged error: " : "logged: ") + std::string(message));
  };
  try {
    rs::Session session({.device = rs::DeviceChoice::kCpu,
                         .timeout = std::chrono::seconds(name == "late" ? 1 : 3600),
                         .cores_per_rank = name == "refused" ? -1 : 0,
                         .log = log,
                         .on_exit = [](int status) { say("hook " + std::to_string(status)); }});
    perform(name, session);
  } catch (const rs::JobFailed& failure) {
    say("failed " + std::to_string(failure.status()) + ": " + failure.what());
  } catch (const std::exception& error) {
    say(std::string("caught ") + error.what());
  }
  say("still alive");
}
