// docs/reference/limits.md: input beyond each limit is refused with that limit, in little memory.

#include <fmt/format.h>

#include "tests/support/checks.hpp"
#include "tests/support/commands.hpp"
#include "tests/support/files.hpp"

namespace ringside::test {
namespace {

class Limits : public testing::Test {
 protected:
  static void expect_refusal(const Words& arguments, const std::string& limit) {
    const Result result = run_command(Words{"prlimit", "--data=400000000"} + ringside() + arguments);
    EXPECT_EQ(result.status, 2) << result.err;
    EXPECT_THAT(result.messages("error"), ElementsAre(HasSubstr(limit)));
  }

  static std::string numbered(int count, fmt::format_string<int&, int> line) {
    std::string text;
    for (int number = 0; number < count; ++number) text += fmt::format(line, number, number + 1);
    return text;
  }

  [[nodiscard]] std::string file(const std::string& bytes, const char* name = "file") const {
    return folder.write(name, bytes);
  }

  [[nodiscard]] std::string of_two_gibibytes(const char* name) const {
    std::string path = file("\xff\xd8\xff", name);
    std::filesystem::resize_file(path, std::size_t{2} << 30U);
    return path;
  }

  Scratch folder;
};

TEST_F(Limits, OfMachinesAndReports) {
  const Words topo{"topo", "--machine"};
  expect_refusal(topo + Words{"/dev/zero"}, "32 MiB");
  expect_refusal(topo + Words{file("\tGPU0\tCPU Affinity\nGPU0\tX\t0-65536\n")}, "65536");
  expect_refusal(topo + Words{file(numbered(513, "\tGPU{0}") + "\nGPU0\tX\n")}, "512");
  expect_refusal(topo + Words{file("<system>" + numbered(100'000, "<a>") + numbered(100'000, "</a>") + "</system>")},
                 "100 deep");
  expect_refusal({"doctor", "--libvirt", file("<domain><memory>1</memory><vcpu>4097</vcpu></domain>")}, "4096");

  const std::string deep = file("{\"a\":" + std::string(1'000'000, '['));
  for (const Words& reader : {topo, {"scale", "--from"}, {"predict", "--system=dgx-2", "--gpus=2", "--report"}})
    expect_refusal(reader + Words{deep}, "100 levels");
}

TEST_F(Limits, OfFabrics) {
  const Words show{"fabric", "show"};
  expect_refusal(show + Words{of_two_gibibytes("large")}, "1024 MiB");
  expect_refusal(show + Words{file("SwitchName=a Nodes=n[1-99999]x[1-99999]")}, "1048576");
  expect_refusal(show + Words{file("SwitchName=s0 Nodes=n\n" + numbered(32, "SwitchName=s{1} Switches=s{0}\n"))},
                 "32 levels");
  expect_refusal(show + Words{file("SwitchName=a Nodes=" + std::string(256, 'n'))}, "255");
  expect_refusal(show + Words{file("items: " + std::string(100'000, '['))}, "100 levels");
  expect_refusal(show + Words{file("a0: &a0 [x]\n" + numbered(40, "a{1}: &a{1} [*a{0}, *a{0}]\n") + "items: []\n")},
                 "1000000");
  for (int number = 0; number <= 1000; ++number) folder.write(fmt::format("part{}", number), "");
  expect_refusal(show + Words{file("SwitchName=a Nodes=n\n" + numbered(1001, "Include part{0}\n"))}, "1000 files");
}

TEST_F(Limits, OfData) {
  const Words load{"bench", "loader", "--data"};
  expect_refusal(load + Words{of_two_gibibytes("large.jpg")}, "1 GiB");
  expect_refusal(load + Words{file("P6 20000 20000 255\n", "wide.ppm")}, "178956970");
  expect_refusal(load + Words{"synthetic", "--transform", "resize:8193"}, "8192");
  expect_refusal(load + Words{"shard-{0..1000000}.tar"}, "1000000");
  expect_refusal(load + Words{numbered(40, "{{a,") + std::string(40, '}')}, "32");
  const std::string header = "{'descr': '|u1', 'fortran_order': False, 'shape': (" + numbered(65, "1,") + ")}\n";
  expect_refusal(
      load + Words{file(std::string("\x93NUMPY\1\0", 8) + static_cast<char>(header.size()) + '\0' + header + "x")},
      "limit is 64");
  expect_refusal(load + Words{"synthetic", "--sequence-length", "134217729"}, "134217728");
  expect_refusal(load + Words{"synthetic", "--workers", "257"}, "256");
  expect_refusal(load + Words{"synthetic", "--depth", "1025"}, "1024");
  expect_refusal(load + Words{"synthetic:samples=999999999999", "--batch", "4000000000"}, "half of this host's memory");
}

TEST_F(Limits, OfCounts) {
  const Words predict{"predict", "--system", "dgx-2"};
  expect_refusal({"plan", "--ranks", "513"}, "512");
  expect_refusal({"scale", "--ranks", "16385"}, "16384");
  // With no mpirun to be found, no rank can start whatever `run` decides.
  for (const auto& [options, limit] : {std::pair{Words{"-n", "16777217"}, "16777216"},
                                       {{"-n", "4097"}, "4096"},
                                       {{"-n", "8193", "-H", "n[1-2]:9999"}, "2 hosts: a host has at most 4096"}}) {
    const Result result = run_command(Words{"env", "-i", "PATH=/nonexistent"} + ringside() + Words{"run"} + options +
                                      Words{"--", "true"});
    EXPECT_EQ(result.status, 2);
    EXPECT_THAT(result.messages("error"), ElementsAre(HasSubstr(limit)));
  }
  expect_refusal(predict + Words{"--gpus", "1048577", "--gradient-bytes", "1G"}, "1048576");
  expect_refusal(predict + Words{"--gpus", "8", "--gradient-bytes", "1e14", "--step-seconds", "1"}, "100000 buckets");
  expect_refusal({"bench", "allreduce", "-b", "1", "-e", "1G", "-i", "1"}, "10000 sizes");
}

TEST_F(Limits, MoreMemoryThanTheHostHasIsNeverTouched) {
  const Result result = run_command(mpirun(2) + ringside() + Words{"bench", "allreduce", "-b", "1024G", "-e", "1024G"});
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(result.messages("error"), ElementsAre(HasSubstr("bytes of host memory: the host has")));
}

}  // namespace
}  // namespace ringside::test
