// Trains a model that only sleeps, with a fault or a bottleneck planted in it, and prints the report as JSON.
// planted [KEY=NUMBER...], with the keys of `Plan`.

#include <csignal>
#include <cstdio>
#include <map>
#include <string>
#include <thread>

#include <ringside/ringside.hpp>

#include "platform/device/backend.hpp"

namespace rs = ringside;

namespace {

struct Plan {
  double operator[](const char* key) const { return values.at(key); }
  [[nodiscard]] std::size_t count(const char* key) const { return static_cast<std::size_t>(values.at(key)); }

  std::map<std::string, double> values{{"steps", 30},
                                       {"timeout", 600},
                                       {"floats", 1000},

                                       {"compute_ms", 10},
                                       {"read_ms", 0},
                                       {"program_ms", 0},
                                       // These befall one rank: extra time in each step, and then faults in step 5.
                                       {"rank", 1},
                                       {"slow_ms", 0},
                                       {"pause_ms", 0},
                                       {"signal", 0},
                                       {"throw", 0},
                                       {"stuck_loader", 0}};
};

void sleep_ms(double milliseconds) {
  std::this_thread::sleep_for(std::chrono::duration<double, std::milli>(milliseconds));
}

class Blanks final : public rs::Dataset {
 public:
  Blanks(const Plan& plan, bool chosen) : plan_(plan), chosen_(chosen) {}

  [[nodiscard]] std::size_t size() const override { return 1'000'000; }
  [[nodiscard]] rs::SampleSpec spec() const override { return {.input = {rs::DataType::kUint8, {12}}}; }
  void read(std::size_t /*index*/, const rs::Sample& /*sample*/) const override {
    sleep_ms(chosen_ && plan_["stuck_loader"] > 0 && ++reads_ == 5 ? 1e9 : plan_["read_ms"]);
  }

 private:
  const Plan& plan_;
  bool chosen_;
  mutable int reads_ = 0;
};

class Sleeper final : public rs::Model {
 public:
  Sleeper(const Plan& plan, bool chosen) : plan_(plan), chosen_(chosen) {}

  [[nodiscard]] std::vector<rs::Parameter> parameters() const override { return {{"all", {plan_.count("floats")}}}; }
  void initialise(std::size_t /*parameter*/, std::span<float> /*values*/, std::uint64_t /*seed*/) const override {}
  void prepare(rs::Device& /*device*/, const rs::SampleSpec& /*spec*/, std::size_t /*max_batch*/) override {}

  void forward(rs::Pass& pass) override {
    if (++steps_ == 5 && chosen_) {
      sleep_ms(plan_["pause_ms"]);
      if (plan_["signal"] > 0) std::raise(static_cast<int>(plan_["signal"]));
      if (plan_["throw"] > 0) throw std::runtime_error("the planted exception");
    }
    rs::device::launch(pass.stream(), rs::kernels::Fill{pass.scores(), 0.0F, 2 * pass.batch().size});
    pass.stream().enqueue(
        [milliseconds = plan_["compute_ms"] + (chosen_ ? plan_["slow_ms"] : 0)] { sleep_ms(milliseconds); });
  }
  void backward(rs::Pass& pass) override { pass.gradient_ready(0); }

 private:
  const Plan& plan_;
  bool chosen_;
  int steps_ = 0;
};

}  // namespace

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): a wrong key may end it
  Plan plan;
  for (const std::string word : std::span(argv + 1, argc - 1))
    plan.values.at(word.substr(0, word.find('='))) = std::stod(word.substr(word.find('=') + 1));
  const auto body = [&](rs::Context& context) {
    const bool chosen = context.rank() == static_cast<int>(plan["rank"]);
    const auto data = std::make_shared<Blanks>(plan, chosen);
    rs::Loader loader(context.device(), data,
                      {.shard = context.shard(),
                       .global_batch = static_cast<std::size_t>(context.world_size()),
                       .workers = 1,
                       .depth = 2});
    Sleeper model(plan, chosen);
    rs::Trainer trainer(context, model, rs::Sgd{});
    for (std::size_t step = 0; step < plan.count("steps"); ++step) {
      trainer.step(loader.next());
      sleep_ms(plan["program_ms"]);
    }
    const std::string report = rs::to_json(trainer.report());
    if (context.rank() == 0) std::fputs(report.c_str(), stdout);
  };
  return rs::run(argc, argv, body,
                 {.device = rs::DeviceChoice::kCpu, .timeout = std::chrono::duration<double>(plan["timeout"])});
}
