// PyTorch's own torchrun, from the wheel that scripts/wheels installs. Its store listens on every interface, so each
// test has a network of its own, with only loopback in it.

#include "tests/support/checks.hpp"
#include "tests/support/files.hpp"
#include "tests/system/launching.hpp"
#include "tests/system/rig.hpp"

namespace ringside::test {
namespace {

class Torchrun : public Rig {
 protected:
  void SetUp() override {
    Rig::SetUp();
    if (IsSkipped()) return;
    if (!std::filesystem::exists(programs + "/torchrun")) GTEST_SKIP() << "build/wheels has no PyTorch";
  }

  /// Two ranks that `ringside exec` binds.
  [[nodiscard]] Words torchrun() const {
    return Words{programs + "/torchrun", "--nproc-per-node", "2", "--no-python"} + exec();
  }

  /// What `ringside run` gives the same ranks.
  static Words expected() { return lines_of(run(2) + show_rank()); }

  static Words show_rank() {
    return shell(R"(echo $RANK/$WORLD_SIZE $LOCAL_RANK/$LOCAL_WORLD_SIZE $(grep Cpus_allowed_list /proc/self/status))");
  }

  std::string programs = source("build/wheels/bin");
};

TEST_F(Torchrun, StartsBoundRanksThatFindEachOther) {
  const Scratch folder;
  const std::string script = folder.write("sum.py", R"(
import os, sys, torch, torch.distributed as distributed
distributed.init_process_group("gloo")
total = torch.tensor(distributed.get_rank() + 1)
distributed.all_reduce(total)
distributed.destroy_process_group()
assert total == 3, total
os.execvp(sys.argv[1], sys.argv[1:])
)");
  const Words on_loopback =
      Words{"unshare", "--net"} + shell(R"(ip link set lo up && GLOO_SOCKET_IFNAME=lo exec "$@")");
  EXPECT_THAT(lines_of(on_loopback + Words{"sh"} + torchrun() + Words{programs + "/python", script} + show_rank()),
              testing::UnorderedElementsAreArray(expected()));
}

TEST_F(Torchrun, NumbersTheRanksInsideOneTaskOfSrun) {
  EXPECT_THAT(lines_of(rig("mini-slurm") + Words{"srun", "-n", "1"} + torchrun() + show_rank()),
              testing::UnorderedElementsAreArray(expected()));
}

}  // namespace
}  // namespace ringside::test
