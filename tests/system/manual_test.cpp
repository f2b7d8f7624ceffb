#include <regex>
#include <set>

#include "platform/base/text.hpp"
#include "platform/topology/machine/formats/machine_file.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/commands.hpp"
#include "tests/support/files.hpp"
#include "tests/support/machines.hpp"
#include "tests/system/rig.hpp"
#include "tests/system/standin.hpp"

namespace ringside::test {
namespace {

/// The manual's blocks of code in one language, but for those of some pages.
std::vector<std::string> blocks_in(const std::string& language, const std::set<std::string>& left_out = {}) {
  std::string pages = read_file(source("README.md"));
  for (const auto& page : std::filesystem::recursive_directory_iterator(source("docs"))) {
    if (page.path().extension() == ".md" && !left_out.contains(page.path().stem())) pages += read_file(page);
  }
  std::vector<std::string> blocks;
  const std::string opening = "```" + language + '\n';
  for (std::size_t at = 0; (at = pages.find(opening, at)) != std::string::npos;) {
    at += opening.size();
    blocks.push_back(pages.substr(at, pages.find("```", at) - at));
  }
  EXPECT_GT(blocks.size(), 1);
  return blocks;
}

TEST(Manual, ItsCodeComesFromTheExamples) {
  const auto bare = [](const std::string& code) { return std::regex_replace(code, std::regex(R"(//.*|\s)"), ""); };
  std::string examples;
  for (const auto& example : std::filesystem::directory_iterator(source("examples"))) {
    if (example.path().extension() == ".cpp") examples += bare(read_file(example));
  }
  for (const std::string& block : blocks_in("cpp")) EXPECT_NE(examples.find(bare(block)), std::string::npos) << block;
  EXPECT_EQ(run_command({built("examples/own_data")}).out, "1000 samples\n10000 samples\n");
}

TEST(Manual, ItsCommandsAndOptionsExistAndEachHelpHasAnExample) {
  const std::regex call(R"(\bringside ((?:fabric |bench |data )?[a-z]+)((?:\\\n|[^#|>\n])*))");
  std::map<std::string, std::string> helps;
  for (const std::string& block : blocks_in("sh")) {
    for (std::sregex_iterator found(block.begin(), block.end(), call); found != std::sregex_iterator(); ++found) {
      const std::string name = found->str(1);
      std::string& help = helps[name];
      if (help.empty()) help = run_command({"sh", "-c", "\"$0\" " + name + " --help", ringside().front()}).out;
      EXPECT_THAT(help, HasSubstr("Example: ")) << name;
      const std::string rest = found->str(2);
      for (const std::string_view word : base::words(rest)) {
        if (word == "--") break;
        if (word.starts_with("--")) {
          EXPECT_THAT(help, testing::ContainsRegex(std::string(base::split(word, '=').front()) + "\\s")) << name;
        }
      }
    }
  }
  EXPECT_GT(helps.size(), 12);
}

TEST(Manual, ItsPredictionsAreWhatTheProgramPrints) {
  int compared = 0;
  for (const std::string& block : blocks_in("console")) {
    if (block.find("$ ringside predict") == std::string::npos) continue;
    std::string commands = "ringside() { \"$0\" \"$@\"; }\n";
    std::string shown;
    for (const std::string_view line : base::split(base::trim(block), '\n'))
      (line.starts_with("$ ") ? commands.append(line.substr(2)) : shown.append(line)) += '\n';
    EXPECT_EQ(run_command({"bash", "-c", commands, ringside().front()}).out, shown);
    ++compared;
  }
  EXPECT_GT(compared, 0);
}

using ManualOnRacks = Rig;

TEST_F(ManualOnRacks, ItsCommandsRun) {
  if (!has_standins()) GTEST_SKIP() << "it needs a build with CUDA";
  const Scratch folder;
  folder.write("topology.conf",
               "SwitchName=a Nodes=n[1-6],a[1-2]\nSwitchName=b Nodes=n[7-12]\nSwitchName=top Switches=a,b");
  folder.write("dgx.xml", topology::machine_json(make_machine(2, 32, 1, {0, 0, 0, 0, 1, 1, 1, 1})));
  // The tests with pytest follow these pages in full, and CI itself runs the README's scripts.
  Words blocks = blocks_in("sh", {"tutorial", "image-model", "gpt2", "slow-script", "migrating", "buckets"});
  std::erase_if(blocks, [](const std::string& block) { return block.starts_with("scripts/"); });
  const Result result =
      run_command(Words{"env", "--chdir", folder.path(), "RACK_TIMEOUT=280", "RACK_LINK=10gbit"} + rig("two-racks") +
                  Words{source("tests/system/manual_job"), ringside().front(), built("tests/standins")} + blocks);
  EXPECT_EQ(result.status, 0) << result.err;
  for (const char* made : {"labels.yaml", "baseline.json", "report.html", "aligned.xml", "fabric.json", "saved"})
    EXPECT_TRUE(std::filesystem::exists(folder.path() / made)) << made;
}

}  // namespace
}  // namespace ringside::test
