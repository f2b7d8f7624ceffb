#include <ringside/mlp.hpp>
#include <ringside/trainer.hpp>

#include "tests/support/datasets.hpp"
#include "tests/support/files.hpp"
#include "tests/support/reference.hpp"
#include "tests/support/thread_ranks.hpp"

namespace ringside::test {
namespace {

/// Copies rows into the same memory each time, as a program's own loader might.
class RowCopier {
 public:
  Tensors take(std::size_t first, std::size_t count) {
    std::copy_n(&rows_.inputs[first * 6], count * 6, inputs_.begin());
    std::copy_n(&rows_.labels[first], count, labels_.begin());
    return {{"target", {DataType::kInt64, {count}}, labels_.data()}, {"input", {.shape = {count, 6}}, inputs_.data()}};
  }

 private:
  Rows rows_{41, 6, 7};
  std::vector<float> inputs_ = std::vector<float>(240);
  std::vector<std::int64_t> labels_ = std::vector<std::int64_t>(40);
};

TEST(OwnBatches, InAnySharesTrainValidateAndResumeAsALoadersDo) {
  std::vector<float> expected;
  Evaluation scored;
  run_ranks({}, [&](Context& context) {
    Loader loader(context.device(), std::make_shared<Rows>(41, 6, 7),
                  {.global_batch = 10, .shuffle = false, .drop_last = true});
    Mlp model({6, 9, 7});
    Trainer trainer(context, model, Sgd{0.1F, 0.9F});
    for (int step = 0; step < 12; ++step) trainer.step(loader.next());
    expected = trainer.weights(0);
    scored = trainer.evaluate(loader);
  });

  const Scratch folder;
  for (const std::uint64_t steps : {5, 12}) {
    run_ranks({.ranks = 3}, [&](Context& context) {
      RowCopier copier;
      Mlp model({6, 9, 7});
      Trainer trainer(context, model, Sgd{0.1F, 0.9F}, {.accumulation = 2});
      trainer.prepare(copier.take(0, 1));
      // Rank 1 has three batches, rank 2 has one, and rank 0 has none.
      const auto test_set = [&](std::uint64_t number) {
        if (context.rank() == 1 && number < 3) return copier.take(10 * number, 10);
        return context.rank() == 2 && number == 0 ? copier.take(30, 10) : Tensors();
      };
      trainer.validate_with(test_set, {.every_steps = 4});
      for (std::uint64_t step = trainer.resume({.folder = folder.path()}); step < steps; ++step) {
        Dice dice(step);
        std::array cuts{0, dice.between(0, 10), dice.between(0, 10), 10};
        std::ranges::sort(cuts);
        trainer.step(
            copier.take(step % 4 * 10 + cuts[context.rank()], cuts[context.rank() + 1] - cuts[context.rank()]));
      }
      trainer.save();
      const Report report = trainer.report();
      if (steps == 5) return;
      EXPECT_LT(largest_difference(trainer.weights(0), expected), 1e-5);
      EXPECT_EQ(report.samples, 70);
      ASSERT_EQ(report.evaluations.size(), 3);
      EXPECT_EQ(report.evaluations[2].samples, 40);
      EXPECT_NEAR(report.evaluations[2].loss, scored.loss, 1e-5);
      EXPECT_EQ(report.evaluations[2].metrics, scored.metrics);
    });
  }
}

TEST(OwnBatches, ThatAreMalformedOrDifferBetweenRanksAreErrors) {
  const auto refusal = [](const std::function<void(Tensors&, int)>& spoil) {
    return error_of([&] {
      run_ranks({.ranks = 2}, [&](Context& context) {
        RowCopier copier;
        Mlp model({6, 7});
        Trainer trainer(context, model, Sgd{});
        Tensors batch = copier.take(0, 4);
        spoil(batch, context.rank());
        trainer.step(batch);
      });
    });
  };
  EXPECT_THAT(refusal([](Tensors& batch, int) { batch[1].name = "images"; }),
              HasSubstr("needs a tensor called \"input\""));
  EXPECT_THAT(refusal([](Tensors& batch, int) { batch[0].spec.shape = {3}; }),
              HasSubstr("4 samples, but its target is int64 [3]"));
  EXPECT_THAT(refusal([](Tensors& batch, int) { batch[0].data = nullptr; }), HasSubstr("its target is null"));
  EXPECT_THAT(refusal([](Tensors& batch, int) { batch.push_back(batch[1]); }),
              HasSubstr("two fields have the name 'input'"));
  EXPECT_THAT(refusal([](Tensors& batch, int) { batch[0].spec.shape[0] = batch[1].spec.shape[0] = 0; }),
              HasSubstr("no samples on any rank"));
  EXPECT_THAT(refusal([](Tensors& batch, int rank) {
                batch.push_back({std::to_string(rank), batch[0].spec, batch[0].data});
              }),
              HasSubstr("int64 1\", and that of rank 0 has"));
}

}  // namespace
}  // namespace ringside::test
