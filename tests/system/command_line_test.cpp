#include <gmock/gmock.h>

#include <map>
#include <regex>

#include "tests/support/commands.hpp"
#include "tests/support/files.hpp"

namespace ringside::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

TEST(CommandLine, ScalePassesOnEveryOptionOfTrainAndNoneOfItsOwn) {
  const Words own{"scale", "--ranks",          "1", "--repeats", "1", "--batch-per-rank",
                  "4",     "--cores-per-rank", "1", "--json"};
  const Words for_train{"--data", "synthetic:samples=64", "--transform", "",     "--steps",       "9",    "--steps",
                        "2",      "--check-rings",        "--wire",      "bf16", "--bucket-size", "1.5MB"};
  EXPECT_THAT(run_command(ringside() + own + for_train).json().at("command").get<Words>(),
              testing::ElementsAre("ringside", "train", "--data=synthetic:samples=64", "--transform", "", "--steps=2",
                                   "--check-rings", "--wire=bf16", "--bucket-size=1.5MB"));
  EXPECT_THAT(run_command(ringside() + Words{"scale", "--check-rings", "--", "true"}).err,
              HasSubstr("give them to it"));
}

TEST(CommandLine, EachOptionInTheHelpOfTrainGoesFromScaleToItsRanks) {
  // This mpirun only notes its arguments.
  const Scratch folder;
  std::filesystem::permissions(folder.write("mpirun", "#!/bin/sh\nprintf '%s\\n' \"$@\" >>\"$0.log\"; exit 1\n"),
                               std::filesystem::perms::owner_all);
  const std::map<std::string, std::string> values{
      {"N", "2"}, {"X", "0.5"}, {"SIZE", "4096"}, {"PATH", "synthetic"}, {"FIELD=N", "a=2"}, {"PATTERN=X", "a=2"}};
  // Other values of these would not go with the rest.
  const std::map<std::string, std::string> chosen{{"--optimizer", "adamw"}, {"--warmup-steps", "0"}};
  const std::string help = run_command(ringside() + Words{"train", "--help"}).out;
  const std::regex entry(R"(\n  (--[a-z0-9-]+)[^ ]*(?: ([^ \n]+))?)");
  Words given;
  for (std::sregex_iterator found(help.begin(), help.end(), entry); found != std::sregex_iterator(); ++found) {
    // The study has these for itself: it gives each run its cores, and prints and saves its own result.
    const std::string name = found->str(1);
    if (name == "--json" || name == "--save" || name == "--cores-per-rank") continue;
    const std::string type = found->str(2);
    std::string value = values.contains(type) ? values.at(type) : type.substr(type.rfind('|') + 1);
    if (chosen.contains(name)) value = chosen.at(name);
    given.push_back(type.empty() ? name : (name + '=').append(value));
  }
  ASSERT_GT(given.size(), 45);
  ASSERT_THAT(given, testing::IsSupersetOf({"--check-rings", "--keep=2", "--trace=FILE"}));
  const Result result = run_command(Words{"sh", "-c", R"(cd "$0" && PATH="$0:$PATH" exec "$@")", folder.path()} +
                                    ringside() + Words{"scale", "--ranks=1", "--repeats=1"} + given);
  ASSERT_THAT(result.out, HasSubstr("ended with status 1")) << result.err;
  const std::string passed = read_file(folder.path() / "mpirun.log");
  for (const std::string& word : given) EXPECT_THAT(passed, HasSubstr('\n' + word + '\n'));
}

TEST(CommandLine, ScaleGivesEachRunOutputsOfItsOwnEvenInASecondStudy) {
  const Scratch folder;
  const Words study = ringside() + Words{"scale",        "--ranks=1",
                                         "--repeats=1",  "--data=synthetic:shape=8",
                                         "--steps=3",    "--json",
                                         "--checkpoint", folder.path() / "saved",
                                         "--log",        folder.path() / "log",
                                         "--trace",      folder.path() / "trace.json"};
  for (const std::string name : {"ranks-1-run-1", "ranks-1-run-2"}) {
    const auto report = run_command(study).json().at("runs").at(0).at("report");
    EXPECT_EQ(report.at("first_step"), 0);
    EXPECT_THAT(report.at("outputs").get<Words>(), AllOf(testing::SizeIs(3), testing::Each(HasSubstr(name))));
    EXPECT_TRUE(std::filesystem::exists(folder.path() / "saved" / name / "step-000000003"));
    EXPECT_FALSE(std::filesystem::is_empty(folder.path() / "log" / name));
    EXPECT_THAT(read_file(folder.path() / ("trace-" + name + ".json")), HasSubstr("traceEvents"));
  }
}

TEST(CommandLine, ASizeMeansTheSameToEveryCommand) {
  for (const auto& [size, bytes] : {std::pair{"2.6KB", 2600}, {"2K", 2048}, {"1.5KiB", 1536}, {"0100", 100}}) {
    const Words sweep{"bench", "allreduce", "--json", "-n", "1", "-b", size, "-e", size};
    const Words predict{"predict", "--json", "--system", "dgx-a100", "--gpus", "8", "--gradient-bytes", size};
    EXPECT_EQ(run_command(ringside() + sweep).json().at("sizes")[0].at("bytes"), bytes);
    EXPECT_EQ(run_command(ringside() + predict).json().at("gradient_bytes"), bytes);
  }
  const Words train{"train", "--data", "synthetic:samples=64", "--steps", "1", "--bucket-bytes", "2.6GB"};
  EXPECT_EQ(run_command(ringside() + train).status, 0);
}

TEST(CommandLine, ARefusalNamesTheOptionItsValueAndWhatItTakes) {
  const std::vector<std::pair<Words, std::string>> cases{
      {{"plan", "--scope", "0"}, "--scope takes exclusive or cache or node or socket, not '0'"},
      {{"plan", "-n", "0x2"}, "--ranks takes a whole number, 1 or more, not '0x2'"},
      {{"plan", "--machine", ""}, "--machine takes a value"},
      {{"topo", "--json", "--svg"}, "--json excludes --svg"},
      {{"fabric"}, "no command was given; see 'ringside fabric --help'"},
      {{"fabric", "shwo"}, "unknown command 'shwo' (did you mean 'show'?)"},
      {{"fabric", "place", "--cuont", "1"}, "unknown option '--cuont' (did you mean '--count'?)"},
      {{"run", "-n", "1", "python", "--rate", "1"}, "unexpected argument 'python' (a command goes after '--')"},
      {{"train", "--keep", "1"}, "--keep requires --checkpoint"},
      {{"bench", "copy", "--size", "2T"}, "--size takes a size from 1 byte to 1024G"},
      {{"data", "check", "[a,b]"}, "[a,b]"}};
  for (const auto& [words, message] : cases) {
    const Result result = run_command(ringside() + words);
    EXPECT_EQ(result.status, 2) << message;
    EXPECT_THAT(result.err, HasSubstr(message));
  }
}

TEST(CommandLine, CompletesCommandsOptionsAndChoicesWithoutRunningAnything) {
  const auto complete = [](const Words& words) {
    const char* script = R"(. "$0"; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); _ringside; printf %s "${COMPREPLY[*]}")";
    return run_command(Words{"bash", "-c", script, source("cli/completion.bash")} + ringside() + words).out;
  };
  const Scratch folder;
  EXPECT_EQ(complete({"pr"}), "predict probe");
  EXPECT_EQ(complete({"fabric", ""}), "show export place probe");
  EXPECT_EQ(complete({"fabric", "probe", "--s"}), "--seconds");
  EXPECT_EQ(complete({"bench", "allreduce", "-o", "m"}), "min max");
  EXPECT_EQ(complete({"train", "--steps", "bad", "--decay", ""}), "none cosine linear step");
  EXPECT_EQ(complete({"exec", "--", "train", "--"}), "");
  EXPECT_THAT(complete({"exec", "--"}), AllOf(HasSubstr("--explain"), Not(HasSubstr("--shielded"))));
  EXPECT_EQ(complete({"data", "dump", "synthetic:samples=1", "--out", folder.path(), "--j"}), "--json");
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
}

TEST(CommandLine, TheManPageHasTheOptionsOfBothPrograms) {
  EXPECT_THAT(read_file(built("install/ringside.1")),
              AllOf(HasSubstr(".SH BENCH ALLREDUCE"), HasSubstr("\\-\\-wire fp32|bf16|fp16"),
                    HasSubstr(".SH FABRIC PROBE"), HasSubstr("\\-\\-nodelist"), Not(HasSubstr("shielded"))));
}

}  // namespace
}  // namespace ringside::test
