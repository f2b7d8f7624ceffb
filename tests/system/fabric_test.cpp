#include "tests/support/checks.hpp"
#include "tests/support/corpus.hpp"
#include "tests/support/files.hpp"
#include "tests/system/rig.hpp"

namespace ringside::test {
namespace {

using nlohmann::json;

constexpr const char* kRacks =
    "SwitchName=a Nodes=a[1-2].rig\nSwitchName=b Nodes=b[1-2].rig\nSwitchName=top Switches=a,b\n";

Words fabric(const Words& words) { return ringside() + Words{"fabric"} + words; }
Words all_reduce() {
  return ringside() + Words{"bench", "allreduce", "--json", "-b", "4M", "-e", "4M", "-n", "1", "-w", "0"};
}

TEST(FabricCommand, TakesOnlyTheHostsThatSinfoShowsAsIdle) {
  const Scratch folder;
  const std::string file = folder.write("topology.conf", "SwitchName=a Nodes=n[1-9]\n");
  const auto place = [&](const std::string& sinfo, const Words& options) {
    std::filesystem::permissions(folder.write("sinfo", "#!/bin/sh\n" + sinfo), std::filesystem::perms::owner_all);
    return run_command(Words{"env", "PATH=" + folder.path().string()} +
                       fabric({"place", file, "--slurm", "--nodelist", "-n"}) + options);
  };
  const std::string states =
      "echo 'n1 idle down\nn1 idle up\nn2 idle* up\nn3 idle~ up\nn4 mixed up\nn5 draining up\nn6 idle drain\n"
      "n7 idle$ up\nn8 idle up\nn8 idle inact\nlogin idle up'";
  EXPECT_EQ(place(states, {"3"}).out, "n[1,3,8]\n");
  EXPECT_EQ(place(states, {"2", "--busy", "n3"}).out, "n[1,8]\n");
  const Result full = place(states, {"4"});
  EXPECT_EQ(full.status, 1);
  EXPECT_THAT(full.err, AllOf(HasSubstr("n2 (not responding"), HasSubstr("n5 (draining in Slurm)"),
                              HasSubstr("n9 (not listed by sinfo)")));
  EXPECT_THAT(place(R"([ "$4" = --partition=gpu ] && echo n4 idle up)", {"1", "--partition", "gpu"}).out, "n4\n");
  for (const auto& [sinfo, cause] : std::map<std::string, std::string>{{"echo n1 idle up; exit 1", "sinfo failed"},
                                                                       {"", "lists no node"},
                                                                       {"echo n1 idle", "sinfo's output:1"},
                                                                       {"echo n01 idle up", "--names"}}) {
    const Result refused = place(sinfo, {"1"});
    EXPECT_EQ(refused.out, "");
    EXPECT_THAT(refused.messages("error"), ElementsAre(HasSubstr(cause)));
  }
}

TEST(FabricCommand, PlansAndPlacesForMpirunAndSrun) {
  const Scratch folder;
  const std::string file = folder.write("topology.conf", kRacks);
  const Result plan =
      run_command(ringside() + Words{"plan", "--json", "--fabric", file, "--hosts", "a1:8,b1,c9,a2,b2"});
  EXPECT_EQ(plan.json().at("host_order"), json({"a1", "a2", "b1", "b2", "c9"}));
  EXPECT_EQ(plan.json().at("crossings").back(), json({{"level", "leaf switch"}, {"planned", 2}, {"listed", 4}}));
  EXPECT_THAT(plan.messages("warning"), ElementsAre(HasSubstr("c9")));
  const Words place =
      fabric({"place", file, "--busy", "@" + folder.write("busy", "a1 slots=2 # drained\n").string(), "--count"});
  const Result placed = run_command(place + Words{"2", "--slots", "4"});
  EXPECT_EQ(placed.out, "b1.rig slots=4\nb2.rig slots=4\n");
  EXPECT_THAT(placed.err, HasSubstr("leaf switch b is the tightest fit"));
  EXPECT_EQ(run_command(place + Words{"1", "--nodelist"}).out, "a2.rig\n");
  const Result none = run_command(place + Words{"4"});
  EXPECT_EQ(none.status, 1);
  EXPECT_EQ(none.out, "");
  EXPECT_EQ(run_command(fabric({"show", folder.write("bad", "SwitchName=a Switches=a")})).status, 2);
  const Result lacking = run_command(mpirun(2) + all_reduce() + Words{"--fabric", file});
  EXPECT_EQ(lacking.status, 0);
  EXPECT_THAT(lacking.messages("warning"), testing::Contains(HasSubstr("the fabric lacks")));
}

TEST(FabricCommand, LeavesOutUnavailableHostsAndSaysSo) {
  const Scratch folder;
  const std::string file =
      folder.write("topology.conf", std::string("# ringside: unavailable a1.rig drained\n") + kRacks);
  const Result placed = run_command(fabric({"place", file, "--count", "2"}));
  EXPECT_EQ(placed.out, "b1.rig\nb2.rig\n");
  EXPECT_THAT(placed.err, HasSubstr("left out a1.rig (drained)"));
  EXPECT_THAT(run_command(fabric({"show", file})).out, HasSubstr("Unavailable\n  drained: a1.rig\n"));
  EXPECT_THAT(run_command(fabric({"export", file, "--to", "hostfile"})).messages("warning"),
              ElementsAre(HasSubstr("a1.rig")));
  EXPECT_EQ(run_command(ringside() + Words{"plan", "--json", "--fabric", file}).json().at("host_order"),
            json({"a2.rig", "b1.rig", "b2.rig"}));
}

TEST(FabricCommand, RefusesABusyListThatWouldMissItsHosts) {
  const Scratch folder;
  const Words place = fabric({"place", folder.write("topology.conf", kRacks), "--count", "1", "--busy"});
  for (const Words& busy : {Words{"a01"}, Words{"a1.other"}, Words{"a1*"}, Words{"a1", "--busy", "b1"}})
    EXPECT_EQ(run_command(place + busy).status, 2) << busy.front();
  EXPECT_EQ(run_command(place + Words{"a1,login,a10"}).out, "a2.rig\n");
  EXPECT_THAT(
      run_command(fabric({"place", folder.write("ids", "SwitchName=a Nodes=i-1"), "-n", "1", "--busy", "n1"})).err,
      HasSubstr("give --names"));
}

using Fabrics = Rig;

TEST_F(Fabrics, AFileOrTheProbeHalvesTheUplinksBytes) {
  const Scratch folder;
  const Words alternating = Words{"mpirun", "-H", "a1,b1,a2,b2", "--map-by", "seq"};
  const auto uplink_share = [&](const Words& options) {
    const std::string script = R"("$@" >/dev/null && on switch cat /sys/class/net/up-a/statistics/tx_bytes)";
    const Words fast = Words{"env", "RACK_LINK=10gbit", "RACK_UPLINK=10gbit"} + rig("two-racks");
    return run_command(fast + Words{"sh", "-c", script, "sh"} + alternating + all_reduce() + options)
               .json()
               .get<double>() /
           (2 * 1.5 * (4 << 20));
  };
  const std::string probed = folder.path() / "probed.json";
  const Result probe = run_command(Words{"env", "RACK_LINK=200mbit", "RACK_UPLINK=40mbit"} + rig("two-racks") +
                                   alternating + fabric({"probe", "--out", probed}));
  ASSERT_EQ(probe.status, 0) << probe.err;
  EXPECT_NEAR(uplink_share({}), 2, 0.1);
  EXPECT_NEAR(uplink_share({"--fabric", folder.write("topology.conf", kRacks)}), 1, 0.05);
  EXPECT_NEAR(uplink_share({"--fabric", probed}), 1, 0.05) << probe.err;
}

TEST_F(Fabrics, SlurmLoadsAnExportedTreeAndShowsTheSameSwitches) {
  const Scratch folder;
  const std::string model = folder.write("model.yaml",
                                         "switches:\n  top.1: {switches: [rack/1, rack.2, idle]}\n  rack/1: "
                                         "{nodes: [n1, n4]}\n  rack.2: {nodes: ['n[2-3]']}\n");
  const std::string exported = run_command(fabric({"export", model, "--to", "slurm-tree"})).out;
  const Words slurm =
      Words{"env", "TOPOLOGY_CONF=" + folder.write("topology.conf", exported).string()} + rig("mini-slurm");
  const auto tree_in = [&](const std::string& text) {
    return run_command(fabric({"show", folder.write("any", text)})).out;
  };
  EXPECT_THAT(tree_in(exported), HasSubstr("  top.1\n    rack_1  2 hosts: n[1,4]\n    rack.2  2 hosts: n[2-3]\n"));
  EXPECT_EQ(tree_in(run_command(slurm + Words{"scontrol", "show", "topology"}).out), tree_in(exported));
  EXPECT_EQ(run_command(slurm + Words{"srun", "--mpi=pmix", "-N4"} + all_reduce()).json().at("ring"),
            json({0, 3, 1, 2}))
      << "with no flag";
}

TEST_F(Fabrics, TheBatchScriptRuns) {
  const Scratch folder;
  write_pictures(folder, "train", 300);
  const std::string report = folder.path() / "report.json";
  const Result result = run_command(
      Words{"env", "RINGSIDE=" + ringside().front(), "REPORT=" + report} + rig("mini-slurm") +
      Words{"sbatch", "--wait", "--ntasks-per-node=1", "--cpus-per-task=1", "--gpus-per-node=0", "--output=/dev/null",
            source("examples/train.sbatch"), "--data", folder.path(), "--steps", "2"});
  ASSERT_EQ(result.status, 0) << result.err;
  EXPECT_EQ(json::parse(read_file(report)).at("ring"), json({0, 2, 1, 3}));
  EXPECT_EQ(json::parse(read_file(report)).at("host_order"), "slurm");
}

TEST_F(Corpus, EveryFabricIsReadOrRefusedWithItsCause) {
  const auto show = [](const std::string& name) {
    return run_command(fabric({"show", "--json", corpus("fabric/" + name)}));
  };
  for (const auto& [name, hosts] : std::map<std::string, int>{{"aws-describe-instance-topology.json", 4},
                                                              {"ibnetdiscover-small.txt", 10},
                                                              {"slinky-nodes.yaml", 4},
                                                              {"slinky-topology.yaml", 4},
                                                              {"topograph-block.conf", 96},
                                                              {"topograph-model-nvl72.yaml", 72},
                                                              {"topograph-tree.conf", 96}}) {
    EXPECT_EQ(show(name).json().at("hosts").size(), hosts) << name;
  }
  EXPECT_EQ(show("slinky-nodes.yaml").json().at("hosts"), show("slinky-topology.yaml").json().at("hosts"));
  EXPECT_THAT(show("aws-describe-instance-topology.json").messages("warning"), ElementsAre(HasSubstr("NextToken")));
  for (const auto& [name, cause] :
       std::map<std::string, std::string>{{"azure-block-all-commented.conf", "no blocks"},
                                          {"azure-multirail-tree.conf", "cycle"},
                                          {"knavigator-node-labels.yaml", "not a fabric description"}}) {
    EXPECT_THAT(show(name).messages("error"), ElementsAre(HasSubstr(cause)));
  }
  const json dgx = show("ibnetdiscover-dgx-multirail.txt").json();
  std::map<std::size_t, int> by_rails;
  std::map<int, int> by_level;
  for (const json& host : dgx.at("hosts")) {
    if (host.at("name").get<std::string>().find("dgx") != std::string::npos) ++by_rails[host.at("leaves").size()];
  }
  for (const json& one : dgx.at("switches")) ++by_level[one.at("level")];
  EXPECT_EQ(by_rails, (std::map<std::size_t, int>{{3, 10}, {4, 109}}));
  EXPECT_EQ(by_level, (std::map<int, int>{{0, 31}, {1, 9}}));
}

}  // namespace
}  // namespace ringside::test
