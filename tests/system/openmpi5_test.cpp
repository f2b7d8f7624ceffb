// Ringside under Open MPI 5, whose launcher (PRRTE) shares little with that of Debian's Open MPI 4.

#include <fmt/core.h>

#include "platform/base/text.hpp"
#include "platform/topology/machine/discovery.hpp"
#include "platform/topology/placement/binding.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/files.hpp"
#include "tests/system/rig.hpp"

namespace ringside::test {
namespace {

using testing::Contains;
using testing::UnorderedElementsAre;

class OpenMpi5 : public testing::Test {
 protected:
  void SetUp() override {
    const char* prefix = std::getenv("RINGSIDE_OPENMPI5");
    if (prefix == nullptr) GTEST_SKIP() << "set RINGSIDE_OPENMPI5 to the prefix that scripts/openmpi5 prints";
    path_ = fmt::format("PATH={}/bin:{}", prefix, std::getenv("PATH"));
    ASSERT_THAT(run_command({"env", path_, "mpirun", "--version"}).out, HasSubstr("(Open MPI) 5."));
    const topology::Machine machine = topology::discover_machine();
    if (machine.cores.size() < 2 || topology::current_cpus() != machine.all_cpus())
      GTEST_SKIP() << "this test needs two cores or more, and all that the host has";
    first_core = machine.cores[0].to_string();
    second_core = machine.cores[1].to_string();
  }

  [[nodiscard]] Words with_path() const { return {"env", path_}; }
  [[nodiscard]] Words mpirun5(const Words& options, const Words& variables = {}) const {
    return with_path() + variables + Words{"mpirun"} + options;
  }
  [[nodiscard]] Words run5(const Words& options, const Words& variables = {}) const {
    return with_path() + variables + ringside() + Words{"run"} + options + Words{"--"};
  }
  static Words exec5() { return ringside() + Words{"exec", "--"}; }
  static Words show_cpus() { return {"sed", "-n", "s/Cpus_allowed_list:.//p", "/proc/self/status"}; }

  static Words lines(const Result& result) {
    EXPECT_EQ(result.status, 0) << result.err;
    const std::vector<std::string_view> found = base::words(result.out, "\n");
    return {found.begin(), found.end()};
  }
  static Words cpus_under(const Words& launcher) { return lines(run_command(launcher + show_cpus())); }

  static Words plan_for(int ranks) {
    const auto plan = run_command(ringside() + Words{"plan", "--json", "--ranks", std::to_string(ranks)}).json();
    Words cpus;
    for (const auto& rank : plan.at("ranks")) cpus.push_back(rank.at("cpus"));
    return cpus;
  }

  struct Choice {
    Words options;
    Words variables;
  };

  /// Ways to put one rank on the second core.
  [[nodiscard]] std::vector<Choice> choices() const {
    // mpirun cannot take a space in a rank file's name, so it is started beside the file.
    folder.write("ranks", "rank 0=localhost slot=1\n");
    folder.write("home/.prte/mca-params.conf", "hwloc_default_cpu_list = 1\n");
    return {{{"--cpu-set", "1", "--bind-to", "core"}, {}},
            {{"--cpu-list=1"}, {}},
            {{"--map-by", "PE-LIST=1"}, {}},
            {{"--rankfile", "ranks"}, {}},
            {{"--map-by", "rankfile:file=ranks"}, {}},
            {{"--prtemca", "hwloc_default_cpu_list", "1"}, {}},
            {{}, {"PRTE_MCA_hwloc_default_cpu_list=1"}},
            {{}, {"HOME=" + (folder.path() / "home").string()}}};
  }
  [[nodiscard]] Words in_folder() const { return {"env", "-C", folder.path()}; }

  Scratch folder;
  std::string first_core;
  std::string second_core;

 private:
  std::string path_;
};

TEST_F(OpenMpi5, ExecReplacesABindingByRule) {
  ASSERT_THAT(cpus_under(mpirun5({"-np", "1"})), ElementsAre(first_core)) << "mpirun binds by default";
  const Words script{"sh", "-c", R"(exec "$@")", "sh"};
  for (const Words& options : {Words{}, {"--bind-to", "none"}, {"--bind-to", "core"}, script}) {
    EXPECT_EQ(cpus_under(mpirun5(Words{"-np", "1"} + options) + exec5()), plan_for(1));
    EXPECT_THAT(cpus_under(mpirun5(Words{"-np", "2"} + options) + exec5() + exec5()),
                testing::UnorderedElementsAreArray(plan_for(2)));
  }
  const Words with_own_option{"sh", "-c", R"(shift; exec "$@")", "sh", "--cpu-set"};
  EXPECT_EQ(cpus_under(mpirun5({"-np", "1"}) + exec5() + with_own_option), plan_for(1));
}

TEST_F(OpenMpi5, ExecAndRunKeepTheCpusThatTheUserNamed) {
  for (const auto& [options, variables] : choices()) {
    SCOPED_TRACE(testing::PrintToString(options + variables));
    const Words mpirun = in_folder() + mpirun5(Words{"-np", "1"} + options, variables);
    ASSERT_THAT(cpus_under(mpirun), ElementsAre(second_core)) << "without Ringside";
    const Result result = run_command(mpirun + exec5() + show_cpus());
    EXPECT_THAT(lines(result), ElementsAre(second_core));
    EXPECT_THAT(result.messages("warning"), IsEmpty());
    EXPECT_THAT(cpus_under(in_folder() + run5(Words{"-n", "1"} + options, variables)), ElementsAre(second_core));
  }
  EXPECT_THAT(cpus_under(mpirun5({"-np", "1", "--cpu-set", "0"}) + exec5()), ElementsAre(first_core))
      << "though the default is the same";
}

TEST_F(OpenMpi5, ExecKeepsAWrappersBinding) {
  for (const Words& binding : {Words{}, {"--bind-to", "none"}}) {
    const Words mpirun = mpirun5(Words{"-np", "1"} + binding);
    for (const std::string& core : {first_core, second_core})
      EXPECT_THAT(cpus_under(mpirun + Words{"taskset", "-c", core} + exec5()), ElementsAre(core));
    EXPECT_THAT(cpus_under(mpirun + Words{"sh", "-c", R"(exec taskset -c "$0" "$@")", second_core} + exec5()),
                ElementsAre(second_core));
  }
  EXPECT_THAT(cpus_under(Words{"taskset", "-c", second_core} + mpirun5({"-np", "1"}) + exec5()),
              ElementsAre(second_core));
}

TEST_F(OpenMpi5, RunPassesArgumentsAndStatusThrough) {
  EXPECT_THAT(cpus_under(run5({"-n", "2"})), testing::UnorderedElementsAreArray(plan_for(2)));
  EXPECT_EQ(run_command(run5({"-n", "1"}) + Words{"printf", "[%s]", ":", "", "--mca", "a", "b c"}).out,
            "[:][][--mca][a][b c]");
  EXPECT_EQ(run_command(run5({"-n", "2"}) + Words{"sh", "-c", "exit $((RANK * 7))"}).status, 7);
}

TEST_F(OpenMpi5, RanksOnOneHostAreKeptOffTheNetwork) {
  EXPECT_THAT(
      lines(run_command(Words{"env", "-u", "OMPI_MCA_btl"} + run5({"-n", "2"}, {"RANK=7", "WORLD_SIZE=9"}) +
                        Words{"sh", "-c", "echo $RANK $GROUP_RANK $OMPI_MCA_btl"})),
      UnorderedElementsAre(testing::MatchesRegex(R"(0 0 \^.*tcp.*)"), testing::MatchesRegex(R"(1 0 \^.*tcp.*)")));
}

class OpenMpi5OnRacks : public OpenMpi5 {
 protected:
  void SetUp() override {
    if (std::getenv("RINGSIDE_RIGS") == nullptr) GTEST_SKIP() << "set RINGSIDE_RIGS=1 to run the tests on rigs";
    OpenMpi5::SetUp();
  }

  /// The rig adds to PATH, so that is set before it starts.
  [[nodiscard]] Words on_racks(Words command) const {
    command.insert(command.begin() + std::ssize(with_path()), source("tests/rigs/two-racks"));
    return command;
  }
  static Words show_address() { return {"sh", "-c", "echo $RANK $MASTER_ADDR"}; }
};

TEST_F(OpenMpi5OnRacks, RanksAreToldWhereRankZeroIs) {
  const Result plain =
      run_command(on_racks(mpirun5({"-np", "2", "-H", "a1,b1", "--bind-to", "none"})) + exec5() + show_address());
  EXPECT_THAT(lines(plain), UnorderedElementsAre("0 a1", "1 10.77.0.1"));
  EXPECT_THAT(plain.messages("warning"), IsEmpty());
  const Result elsewhere =
      run_command(on_racks(mpirun5({"-np", "2", "-H", "b1,a2", "--bind-to", "none"})) + exec5() + Words{"true"});
  EXPECT_THAT(elsewhere.messages("warning"), ElementsAre(HasSubstr("but rank 0 is on another")));
  const Result asked = run_command(on_racks(run5({"-n", "2", "-H", "b1,a2"})) + show_address());
  EXPECT_THAT(lines(asked), UnorderedElementsAre("0 b1", "1 b1"));
  EXPECT_THAT(asked.messages("warning"), IsEmpty());
}

TEST_F(OpenMpi5OnRacks, HostsAreNumbered) {
  const Words show{"sh", "-c", "echo $(uname -n)=$GROUP_RANK"};
  EXPECT_THAT(lines(run_command(on_racks(run5({"-n", "3", "-H", "b1:1,a1:2"})) + show)),
              UnorderedElementsAre("b1=0", "a1=1", "a1=1"));
  EXPECT_THAT(
      lines(run_command(on_racks(mpirun5({"-np", "3", "-H", "a1:2,b1:1", "--bind-to", "none"})) + exec5() + show)),
      UnorderedElementsAre("a1=0", "a1=0", "b1=1"));
}

TEST_F(OpenMpi5OnRacks, ARankOnAnotherHostIsNeverWidened) {
  const auto on_b1 = [&](const Words& options) {
    return run_command(on_racks(mpirun5(Words{"-np", "1", "-H", "b1"} + options)) + exec5() + show_cpus());
  };
  const Result bound = on_b1({"--cpu-set", "0"});
  EXPECT_THAT(lines(bound), ElementsAre(first_core));
  EXPECT_THAT(bound.messages("warning"), Contains(HasSubstr("add '--bind-to none'")));
  EXPECT_EQ(lines(on_b1({"--bind-to", "none"})), plan_for(1));
}

}  // namespace
}  // namespace ringside::test
