// The product's CUDA kernels on the emulator, and how a step launches them.

#include <map>
#include <sstream>

#include "tests/support/checks.hpp"
#include "tests/support/files.hpp"
#include "tests/system/standin.hpp"

namespace ringside::test {
namespace {

class GpuKernels : public OnStandIns {
 protected:
  /// Counts the launches of one clipped step with a bucket for each parameter, by "kernel priority".
  static std::map<std::string, int> launches_on(int ranks) {
    const Scratch data;
    write_pictures(data, "train", 20);
    const std::string log = data.path() / "launches";
    const Result result = run_command(mpirun(ranks) + on_standins({"STANDIN_LAUNCHES=" + log}) + ringside() +
                                      Words{"train", "--data", data.path(), "--steps", "1", "--evaluate", "no",
                                            "--clip-norm", "1", "--bucket-size", "1", "--wire", "bf16"});
    EXPECT_EQ(result.status, 0) << result.err;
    std::map<std::string, int> counts;
    std::istringstream text(read_file(log));
    for (std::string line; std::getline(text, line);) ++counts[line];
    return counts;
  }
};

TEST_F(GpuKernels, KeepTheirContractInBothThreadOrders) {
  for (const std::string order : {"forward", "backward"}) {
    const Result result = run_command(on_standins({"RINGSIDE_DEVICE=cuda", "RINGSIDE_EMULATOR_ORDER=" + order}) +
                                      Words{built("tests/contract_tests"), "--gtest_filter=Kernel*:Loader*:Training*"});
    EXPECT_EQ(result.status, 0) << order << result.out << result.err;
  }
}

TEST_F(GpuKernels, OnlyTheReduceStreamHasTheHighestPriority) {
  auto launches = launches_on(2);
  EXPECT_GT(launches["Convert -5"], 0);
  EXPECT_EQ(launches["Convert 0"], 0);
  EXPECT_EQ(launches["AdamWStep 0"], 2);
}

TEST_F(GpuKernels, ALoneRankMeasuresItsGradientInOnePass) { EXPECT_EQ(launches_on(1)["SumSquares 0"], 1); }

}  // namespace
}  // namespace ringside::test
