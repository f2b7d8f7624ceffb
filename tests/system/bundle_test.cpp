#include "tests/support/checks.hpp"
#include "tests/support/files.hpp"
#include "tests/system/rig.hpp"
#include "tests/system/standin.hpp"

namespace ringside::test {
namespace {

class Bundle : public Rig {};

TEST_F(Bundle, RunsInARootThatHasOnlyBusyBox) {
  const Scratch root;
  const auto archive = root.path() / "bundle.tar.gz";
  const Result packing = run_command({"env", "RINGSIDE_BUILD=" + built(""), source("scripts/bundle"), archive});
  ASSERT_EQ(packing.status, 0) << packing.err;
  EXPECT_LT(std::filesystem::file_size(archive), 48 << 20);
  EXPECT_THAT(run_command({"tar", "-tf", archive}).out,
              Not(testing::ContainsRegex("libcudart|libcublas|libnccl|libnvidia|standin")));

  const auto inside = [&](const std::string& script) {
    return run_command(rig("bare-root") + Words{root.path(), "sh", "-ec", script});
  };
  ASSERT_EQ(inside("tar -xzf bundle.tar.gz; mkdir opt; mv ringside opt/moved").status, 0);
  const Result training = inside(
      "cd opt/moved; bin/mpirun --allow-run-as-root --oversubscribe -np 2 bin/ringside train --json --data data");
  EXPECT_THAT(training.err, Not(HasSubstr("PMIx")));
  const auto report = training.json();
  EXPECT_EQ(report.at("ranks").size(), 2);
  EXPECT_EQ(report.at("evaluated"), 1000);
  EXPECT_GT(report.at("accuracy"), 0.7);
  EXPECT_EQ(inside("PATH=/opt/moved/bin:$PATH ringside scale --json --steps 2 --data /opt/moved/data")
                .json()
                .at("runs")
                .size(),
            2);

  const Result without_gpu = inside("opt/moved/scripts/gpu-check results");
  EXPECT_EQ(without_gpu.status, 1);
  EXPECT_THAT(read_file(root.path() / "results"), HasSubstr("FAIL  opening a GPU: ringside: error: cannot use CUDA"));
  if (!has_standins()) return;

  std::filesystem::copy(built("tests/standins"), root.path() / "standins");
  const std::string gpu_check =
      "export LD_LIBRARY_PATH=/standins:/opt/moved/lib STANDIN_PAGEABLE=1 STANDIN_GPUS=84,43 "
      "GPU_CHECK_EPOCHS=1 GPU_CHECK_COPY=64K GPU_CHECK_REDUCES=1; opt/moved/scripts/gpu-check results";
  // The stand-ins' speed means nothing, so a missed target is no fault here.
  EXPECT_THAT(inside(gpu_check).status, testing::AnyOf(0, 3)) << read_file(root.path() / "results");
  EXPECT_THAT(
      read_file(root.path() / "results"),
      AllOf(HasSubstr("2 GPU(s), of which the first is: Stand-in GPU 43"), HasSubstr("PASS  contract suites on 1 rank"),
            HasSubstr("PASS  training on 3 NCCL ranks that share a GPU: loss"),
            HasSubstr("PASS  training on all 2 GPUs"), HasSubstr("staging against a bare pinned copy: "),
            testing::ContainsRegex("takes [0-9.]+ us, [0-9.]+ without the handshake, and [0-9.]+ with"),
            HasSubstr("SKIP  compute-sanitizer memcheck")));
}

}  // namespace
}  // namespace ringside::test
