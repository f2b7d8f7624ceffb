#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <set>

#include <ringside/mlp.hpp>
#include <ringside/trainer.hpp>

#include "platform/storage/file.hpp"
#include "platform/storage/safetensors.hpp"
#include "runtime/train/checkpoint/store.hpp"
#include "tests/support/datasets.hpp"
#include "tests/support/files.hpp"
#include "tests/support/reference.hpp"
#include "tests/support/thread_ranks.hpp"

namespace ringside::test {
namespace {

namespace fs = std::filesystem;

struct Session {
  fs::path folder;
  std::uint64_t steps = 0;
  int ranks = 2;
  std::size_t samples = 33;
  std::size_t global_batch = 8;
  std::size_t width = 9;
  Optimizer optimizer = AdamW{.learning_rate = 0.01F};
  TrainerOptions options{.schedule = {.warmup_steps = 9, .decay = Schedule::Decay::kCosine, .decay_steps = 20}};
  std::uint64_t every_steps = 0;
  int keep = 3;
};

struct Ended {
  std::uint64_t resumed_at = 0;
  std::vector<float> weights;
  Report report;
};

Ended train(const Session& session) {
  Ended result;
  run_ranks({.ranks = session.ranks}, [&](Context& context) {
    Loader loader(context.device(), std::make_shared<Rows>(session.samples, 6, 4),
                  {.shard = context.shard(), .global_batch = session.global_batch});
    Mlp model({6, session.width, 4});
    Trainer trainer(context, model, session.optimizer, session.options);
    const std::uint64_t first =
        trainer.resume(loader, {.folder = session.folder, .every_steps = session.every_steps, .keep = session.keep});
    for (std::uint64_t step = first; step < session.steps; ++step) trainer.step(loader.next());
    trainer.save();
    Ended own{first, trainer.weights(0), trainer.report()};
    if (context.rank() == 0) result = std::move(own);
  });
  return result;
}

std::set<std::string> entries_of(const fs::path& folder) {
  std::set<std::string> names;
  for (const auto& entry : fs::directory_iterator(folder)) names.insert(entry.path().filename());
  return names;
}

TEST(Checkpoint, ResumesInMidEpochBitForBitAndOnOtherRanksInTheSameOrder) {
  const Scratch scratch;
  const Ended straight = train({scratch.path() / "straight", 18});
  for (const std::uint64_t steps : {3, 7, 10}) train({scratch.path() / "parts", steps});
  fs::copy(scratch.path() / "parts", scratch.path() / "wider", fs::copy_options::recursive);
  const Ended resumed = train({scratch.path() / "parts", 18});
  EXPECT_EQ(resumed.resumed_at, 10);
  EXPECT_EQ(resumed.report.steps, 18);
  EXPECT_EQ(resumed.report.weights_digest, straight.report.weights_digest);
  EXPECT_THAT(entries_of(scratch.path() / "parts"),
              ElementsAre(".lock", "step-000000007", "step-000000010", "step-000000018"));
  EXPECT_EQ(train({scratch.path() / "parts", 18}).report.loss, straight.report.loss) << "with nothing left to do";
  EXPECT_LT(largest_difference(train({scratch.path() / "wider", 18, 3}).weights, straight.weights), 1e-5);
}

TEST(Checkpoint, RefusesAnotherModelOrDataAndNamesTheDifference) {
  const Scratch scratch;
  const fs::path& folder = scratch.path();
  train({folder, 2, 1});
  const auto refusal = [](const Session& session) { return error_of<InputError>([&] { train(session); }); };
  EXPECT_THAT(refusal({.folder = folder, .ranks = 1, .width = 8}),
              HasSubstr("another model: its layers.0.weight is F32 [9, 6], and this run's is F32 [8, 6]"));
  EXPECT_THAT(refusal({.folder = folder, .ranks = 1, .samples = 34}),
              HasSubstr("the number of samples was 33, and is now 34"));
  EXPECT_THAT(refusal({.folder = folder, .ranks = 1, .global_batch = 4}),
              HasSubstr("the global batch was 8, and is now 4"));
  EXPECT_THAT(refusal({.folder = folder, .ranks = 1, .optimizer = Sgd{}}), HasSubstr("another optimizer"));
  EXPECT_THAT(train({.folder = folder, .optimizer = AdamW{}}).report.warnings,
              testing::Contains(HasSubstr("learning rate was 0.01, and is now 0.001")));
}

TEST(Checkpoint, NamesEverySettingThatChangesTheArithmetic) {
  const Scratch scratch;
  train({.folder = scratch.path(), .steps = 2, .options = {}});
  EXPECT_THAT(train({.folder = scratch.path(), .options = {}}).report.warnings, IsEmpty());
  const std::vector<std::pair<TrainerOptions, std::string>> changes{
      {{.seed = 4}, "the trainer's seed was 0, and is now 4"},
      {{.bucket_bytes = 64}, "the bucket size"},
      {{.schedule = {.warmup_steps = 3}}, "warm-up steps was 0, and is now 3"},
      {{.clip_norm = 0.1F}, "the clipping norm was 0.0, and is now 0.1"},
      {{.accumulation = 2}, "accumulate was 1, and is now 2"},
      {{.wire = DataType::kBfloat16}, "on the wire"},
      {{.skip_non_finite = true}, "not finite was false, and is now true"}};
  for (const auto& [options, words] : changes)
    EXPECT_THAT(train({.folder = scratch.path(), .options = options}).report.warnings, ElementsAre(HasSubstr(words)));
}

TEST(Checkpoint, KeepsAScaledRateOnOtherRanks) {
  const Scratch scratch;
  const TrainerOptions scaled{.schedule = {.scaling = Schedule::Scaling::kLinear}};
  const Ended straight = train({.folder = scratch.path() / "straight", .steps = 9, .options = scaled});
  for (const auto& [steps, ranks] : {std::pair(3U, 2), {6U, 3}})
    train({.folder = scratch.path() / "parts", .steps = steps, .ranks = ranks, .options = scaled});
  EXPECT_LT(
      largest_difference(train({.folder = scratch.path() / "parts", .steps = 9, .ranks = 1, .options = scaled}).weights,
                         straight.weights),
      1e-5);
}

TEST(Checkpoint, SavesAtEveryStepThatWasAskedForAndKeepsWhatAnEarlierRunKept) {
  const Scratch scratch;
  train({.folder = scratch.path(), .steps = 12, .every_steps = 1, .keep = 12});
  EXPECT_EQ(entries_of(scratch.path()).size(), 1 + 12);
  train({.folder = scratch.path(), .steps = 20, .every_steps = 1, .keep = 2});
  EXPECT_EQ(entries_of(scratch.path()).size(), 1 + 12 + 2);
  EXPECT_TRUE(fs::exists(scratch.path() / "step-000000001") && fs::exists(scratch.path() / "step-000000019"));
}

TEST(Checkpoint, OfADivergedRunNeverDisplacesAGoodOne) {
  const Scratch scratch;
  Session session{.folder = scratch.path(),
                  .steps = 2,
                  .optimizer = Sgd{0.1F},
                  .options = {.skip_non_finite = true},
                  .every_steps = 2,
                  .keep = 1};
  train(session);
  session.steps = 1000;
  session.optimizer = Sgd{1e30F};
  EXPECT_THAT(error_of([&] { train(session); }), HasSubstr("the last 100 steps had gradients that were not finite"));
  EXPECT_THAT(entries_of(scratch.path()), ElementsAre(".lock", "step-000000002", "step-000000102"));
}

TEST(Checkpoint, ThatARunResumedFromStaysUntilThatRunHasEndedWell) {
  const Scratch scratch;
  std::vector<std::string> warnings;
  train::CheckpointStore store(scratch.path(), 1);
  store.write(1, {}, {{"a", {"x"}}});
  ASSERT_TRUE(store.newest(warnings).has_value());
  for (const std::uint64_t step : {2, 3}) store.write(step, {}, {{"a", {"x"}}});
  EXPECT_THAT(entries_of(scratch.path()), ElementsAre(".lock", "step-000000001", "step-000000003"));
  store.end_well();
  EXPECT_THAT(entries_of(scratch.path()), ElementsAre(".lock", "step-000000003"));

  const Scratch trained;
  for (const std::uint64_t steps : {2, 4}) train({.folder = trained.path(), .steps = steps, .keep = 1});
  EXPECT_THAT(entries_of(trained.path()), ElementsAre(".lock", "step-000000004"));
  train({.folder = trained.path(), .steps = 5, .optimizer = AdamW{.learning_rate = 1e9F}, .keep = 1});
  EXPECT_THAT(entries_of(trained.path()), ElementsAre(".lock", "step-000000004", "step-000000005"));
}

TEST(CheckpointStore, RefusesOneCheckpointAsItsFolderAndOneThatCannotBeOpened) {
  const Scratch scratch;
  train::CheckpointStore store(scratch.path(), 2);
  for (const std::uint64_t step : {1, 2}) store.write(step, {}, {{"a", {"x"}}});
  const fs::path last = scratch.path() / "step-000000002";
  EXPECT_THAT(error_of<InputError>([&] { return train::CheckpointStore(last, 1); }), HasSubstr("is one checkpoint"));
  // Root may read any file, but cannot follow a link to itself.
  fs::remove(last / "a");
  fs::create_symlink("a", last / "a");
  std::vector<std::string> warnings;
  EXPECT_THAT(error_of<InputError>([&] { return store.newest(warnings); }), HasSubstr("cannot resume from"));
  EXPECT_TRUE(fs::exists(last));
}

TEST(CheckpointStore, RemovesOnlyWhatItWrote) {
  const Scratch scratch;
  scratch.write("step-1/theirs.pt", "x");
  scratch.write(".unfinished-thesis", "x");
  const train::CheckpointStore store(scratch.path(), 1);
  store.write(2, {}, {{"a", {"x"}}});
  scratch.write("step-000000002/exported.onnx", "x");
  for (const std::uint64_t step : {3, 4}) store.write(step, {}, {{"a", {"x"}}});
  EXPECT_THAT(entries_of(scratch.path()),
              ElementsAre(".lock", ".unfinished-thesis", "step-000000002", "step-000000004", "step-1"));
}

TEST(Checkpoint, AFailedSaveReachesEveryRank) {
  const Scratch scratch;
  run_ranks({.ranks = 3}, [&](Context& context) {
    Loader loader(context.device(), std::make_shared<Rows>(8, 1, 2), {.shard = context.shard()});
    Mlp model({1, 2});
    Trainer trainer(context, model, Sgd{});
    trainer.resume(loader, {.folder = scratch.path(), .every_steps = 2});
    if (context.rank() == 0) scratch.write(".unfinished-2", "in the way");
    const auto train_on = [&] { eventually([&] { return trainer.step(loader.next()), false; }); };
    EXPECT_THAT(error_of(train_on), HasSubstr("cannot save the checkpoint of step 2"));
  });
}

std::string payload(std::uint64_t step) { return std::string(20'000, static_cast<char>(step)); }

std::uint64_t newest_step(const fs::path& folder, std::vector<std::string>& warnings) {
  const auto loaded = train::CheckpointStore(folder, 2).newest(warnings);
  if (!loaded) return 0;
  EXPECT_EQ(storage::view_of(loaded->files.at("a")), payload(loaded->state.at("step")));
  return loaded->state.at("step");
}

TEST(CheckpointStore, LosesNothingInTwoHundredKills) {
  const Scratch scratch;
  Dice dice(11);
  std::uint64_t newest = 0;
  int caught_writing = 0;
  // It goes on until enough kills have come in the middle of a save, however the two processes are scheduled.
  for (int kill_number = 0; kill_number < 200 || caught_writing <= 20; ++kill_number) {
    std::array<int, 2> pipe_ends{};
    ASSERT_EQ(pipe(pipe_ends.data()), 0);
    const base::Descriptor news(pipe_ends[0]);
    const pid_t child = fork();
    if (child == 0) {
      const train::CheckpointStore store(scratch.path(), 2);
      for (std::uint64_t step = newest; write(pipe_ends[1], &step, sizeof step) > 0;) {
        ++step;
        store.write(step, {{"step", step}}, {{"a", {payload(step)}}, {"b", {"x"}}});
      }
      std::_Exit(1);
    }
    close(pipe_ends[1]);
    std::uint64_t acknowledged = 0;
    const auto hear = [&] { return read(news.get(), &acknowledged, sizeof acknowledged) > 0; };
    // The time of one whole save is the scale, however slow the disk is.
    ASSERT_TRUE(hear());
    const auto start = std::chrono::steady_clock::now();
    ASSERT_TRUE(hear());
    std::this_thread::sleep_for((std::chrono::steady_clock::now() - start) * dice.between(0, 120) / 100);
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);
    while (hear()) continue;
    for (const std::string& name : entries_of(scratch.path()))
      caught_writing += name.starts_with(".unfinished") ? 1 : 0;
    std::vector<std::string> warnings;
    newest = newest_step(scratch.path(), warnings);
    ASSERT_GE(newest, acknowledged);
    ASSERT_THAT(warnings, IsEmpty());
  }
}

TEST(CheckpointStore, FallsBackFromAnyFlippedByteAndNeverStartsAfresh) {
  const Scratch scratch;
  const auto save = [&](std::uint64_t step) {
    train::CheckpointStore(scratch.path(), 2).write(step, {{"step", step}}, {{"a", {payload(step)}}});
  };
  const auto flip = [&](const std::string& name, std::size_t at) {
    std::string bytes = read_file(scratch.path() / name);
    bytes.at(at) ^= 2;
    scratch.write(name, bytes);
  };
  std::vector<std::string> warnings;
  save(1);
  save(2);
  const std::size_t state_bytes = fs::file_size(scratch.path() / "step-000000002/state.json");
  for (std::size_t at = 0; at <= state_bytes; ++at) {
    flip(at < state_bytes ? "step-000000002/state.json" : "step-000000002/a", at);
    ASSERT_EQ(newest_step(scratch.path(), warnings), 1) << at;
    ASSERT_GT(fs::remove_all(scratch.path() / "step-000000002.damaged"), 0);
    save(2);
  }
  EXPECT_THAT(warnings.back(), HasSubstr("step-000000002 is damaged: a does not match its checksum"));
  flip("step-000000001/a", 0);
  flip("step-000000002/a", 0);
  EXPECT_THAT(error_of<InputError>([&] { newest_step(scratch.path(), warnings); }),
              HasSubstr("no checkpoint is sound"));
  EXPECT_THAT(entries_of(scratch.path()), ElementsAre(".lock", "step-000000001", "step-000000002"));
}

TEST(Safetensors, HasTheLayoutOfItsSpecification) {
  const std::string file =
      storage::safetensors_header({{"b", {DataType::kInt64}}, {"a", {DataType::kBfloat16, {1, 2}}}}) + "12345678wxyz";
  const std::size_t length = static_cast<unsigned char>(file[0]);
  EXPECT_EQ(file.size(), 8 + length + 12);
  EXPECT_EQ(nlohmann::json::parse(file.substr(8, length)).at("a"),
            nlohmann::json::parse(R"({"dtype": "BF16", "shape": [1, 2], "data_offsets": [8, 12]})"));
  EXPECT_EQ(*static_cast<char*>(storage::read_safetensors(file).front().data), 'w');
  for (std::size_t cut = 0; cut < file.size(); ++cut)
    EXPECT_THROW(storage::read_safetensors(file.substr(0, cut)), InputError);
}

}  // namespace
}  // namespace ringside::test
