#include <unistd.h>

#include "platform/topology/placement/binding.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/commands.hpp"
#include "tests/support/files.hpp"

namespace ringside::test {
namespace {

Words train(const Words& options) { return ringside() + Words{"train", "--json"} + options; }

void expect_refusal(const Words& command, const std::string& cause) {
  const Result result = run_command(command);
  EXPECT_EQ(result.status, 2) << result.err;
  EXPECT_THAT(result.messages("error"), ElementsAre(HasSubstr(cause)));
  EXPECT_EQ(result.out, "");
}

TEST(Train, LearnsFashionMnistOnTwoRanks) {
  const Result result = run_command(mpirun(2) + train({}));
  const auto report = result.json();
  EXPECT_GE(report.at("accuracy"), 0.85);
  EXPECT_EQ(report.at("evaluated"), 10'000);
  EXPECT_EQ(report.at("steps"), 3 * 235);
  EXPECT_EQ(report.at("samples"), 3 * 60'000);
  EXPECT_EQ(report.at("version"), 1);
  EXPECT_THAT(result.err, HasSubstr("epoch 1/3  step "));
  double total = 0;
  for (const double share : report.at("shares")) total += share;
  EXPECT_NEAR(total, 1, 1e-9);
  const auto cpus = [&](int rank) {
    return topology::CpuSet::parse_list(report.at("ranks").at(rank).at("cpus").get<std::string>()).value();
  };
  EXPECT_EQ(cpus(0).intersects(cpus(1)), topology::current_cpus().size() == 1);
}

TEST(Train, GivesOneLossOnOneTwoAndThreeRanks) {
  const auto alone = run_command(train({"--steps", "20"})).json();
  for (const int ranks : {1, 2, 3}) {
    const auto report = run_command(mpirun(ranks) + train({"--steps", "20"})).json();
    EXPECT_NEAR(report.at("loss").get<double>() / alone.at("loss").get<double>(), 1, 1e-4) << ranks;
    ASSERT_EQ(report.at("ranks").size(), ranks);
    for (const auto& rank : report.at("ranks")) EXPECT_EQ(rank.at("weights_digest"), report.at("weights_digest"));
  }
}

TEST(Train, IsRepeatableAndHeedsItsOptions) {
  const Scratch data;
  write_pictures(data, "train", 100);
  const auto run = [&](const Words& options) {
    return run_command(train(Words{"--data", data.path(), "--global-batch", "30"} + options)).json();
  };
  const auto plain = run({});
  EXPECT_EQ(plain.at("steps"), 12);
  EXPECT_TRUE(plain.at("accuracy").is_null());
  EXPECT_EQ(plain.at("accumulation"), 1);
  EXPECT_EQ(run({"--accumulate", "2"}).at("accumulation"), 2);
  EXPECT_EQ(run({"--workers", "3"}).at("weights_digest"), plain.at("weights_digest"));
  EXPECT_NE(run({"--seed", "1"}).at("weights_digest"), plain.at("weights_digest"));
  EXPECT_NE(run({"--optimizer", "sgd"}).at("weights_digest"), plain.at("weights_digest"));
  EXPECT_EQ(run({"--steps", "17"}).at("steps"), 17);
  EXPECT_EQ(run({"--steps", "17", "--epochs", "2"}).at("steps"), 8);
  EXPECT_TRUE(run({"--steps", "0"}).at("loss").is_null());
}

TEST(Train, FailsWhenTrainingDiverges) {
  const Result result = run_command(train({"--steps", "10", "--optimizer", "sgd", "--learning-rate", "1e20"}));
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(result.messages("error"), ElementsAre(HasSubstr("the gradient is not finite on rank 0")));
}

TEST(Train, SaysSoAndGoesOnWhenMemoryCannotBeLocked) {
  const Words limit = geteuid() == 0 ? Words{"setpriv", "--bounding-set", "-ipc_lock", "prlimit", "--memlock=65536"}
                                     : Words{"prlimit", "--memlock=65536"};
  const Result result = run_command(limit + train({"--steps", "2"}));
  EXPECT_EQ(result.json().at("ranks")[0].at("pinned"), false);
  EXPECT_THAT(result.messages("warning"), testing::Contains(HasSubstr("'ulimit -l' is 64 KiB")));
}

TEST(Train, RefusesBadDataWithOneMessage) {
  const Scratch data;
  const Words command = mpirun(2) + train({"--data", data.path()});
  expect_refusal(mpirun(2) + train({"--data", "/no/such/folder"}), "/no/such/folder");
  write_pictures(data, "train", 20);
  data.write("train-images-idx3-ubyte", gzip(read_file(data.path() / "train-images-idx3-ubyte")).substr(0, 900));
  expect_refusal(command, "train-images-idx3-ubyte is truncated");
  write_pictures(data, "train", 20);
  data.write("train-labels-idx1-ubyte", idx_file({2}, "\1\1"));
  expect_refusal(command, "has 2 labels");
  write_pictures(data, "train", 20);
  data.write("t10k-images-idx3-ubyte", idx_file({1, 2, 2}, "abcd"));
  data.write("t10k-labels-idx1-ubyte", idx_file({1}, "\1"));
  expect_refusal(command, "has inputs of uint8 [2, 2], and the training set of uint8 [28, 28]");
}

TEST(Train, EndsEveryRankWhenOnlyOneHasBadInput) {
  const Scratch data;
  write_pictures(data, "train", 20);
  const auto with_second_rank = [&](const Words& options) {
    return mpirun(1) + train({"--data", data.path()}) + Words{":", "-np", "1"} + train(options);
  };
  expect_refusal(with_second_rank({"--data", "/no/such/folder"}), "rank 1 on ");
  expect_refusal(with_second_rank({"--bogus"}), "unknown option '--bogus'");
  expect_refusal(with_second_rank({}), "ranks disagree on the number of samples");
}

TEST(Train, RefusesBadFlagsWithOneMessage) {
  expect_refusal(mpirun(3) + train({"--epoch", "1"}), "unknown option '--epoch' (did you mean '--epochs'?)");
  expect_refusal(mpirun(2) + ringside() + Words{"trian"}, "unknown command 'trian' (did you mean 'train'?)");
  expect_refusal(train({"--global-batch", "0"}), "--global-batch takes a whole number, 1 or more, not '0'");
  expect_refusal(train({"--steps=-1"}), "--steps takes");
  expect_refusal(train({"--learning-rate", "nan"}), "--learning-rate takes");
  expect_refusal(train({"--model", "vgg"}), "--model takes mlp");
  expect_refusal(train({"--timeout", "0"}), "--timeout");
  expect_refusal(train({"--seed"}), "--seed");
  expect_refusal(ringside(), "no command");
}

TEST(Train, NeverTurnsSeveralRanksIntoLoneTrainers) {
  expect_refusal(Words{"env", "RANK=0", "LOCAL_RANK=0", "WORLD_SIZE=2"} + train({}), "each would train alone");
}

TEST(BenchAllReduce, ChecksEverySizeOnEverySide) {
  const Words bench =
      mpirun(3) + ringside() + Words{"bench", "allreduce", "-b", "8", "-e", "512K", "-f", "16", "-n", "2", "-w", "1"};
  const auto result = run_command(bench + Words{"--json", "--compare"}).json();
  ASSERT_EQ(result.at("sizes").size(), 5);
  const auto& last = result.at("sizes").back();
  EXPECT_EQ(last.at("bytes"), 512 << 10);
  EXPECT_EQ(last.at("wrong"), 0);
  EXPECT_NEAR(last.at("busbw").get<double>() * last.at("seconds").get<double>() * 1e9, (512 << 10) * 4.0 / 3, 1e-3);
  EXPECT_EQ(result.at("comparison").back().at("name"), "MPI_Allreduce");
  EXPECT_THAT(run_command(bench + Words{"-d", "half", "-o", "avg"}).out,
              AllOf(HasSubstr("algbw   busbw #wrong"), HasSubstr("262144      half     avg      -1")));
  expect_refusal(ringside() + Words{"bench", "allreduce", "-b", "2M", "-e", "1M"}, "above the largest");
}

TEST(Example, RunsAloneAndUnderMpirun) {
  const Scratch data;
  write_pictures(data, "train", 300);
  for (const Words& launcher : {Words{}, mpirun(2)}) {
    const Result result = run_command(launcher + Words{built("examples/train_mlp"), data.path() / "train"});
    EXPECT_EQ(result.status, 0) << result.err;
    EXPECT_THAT(result.out, testing::StartsWith("Trained    6 steps, 900 samples"));
  }
}

}  // namespace
}  // namespace ringside::test
