#include <gmock/gmock.h>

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
  EXPECT_EQ(complete({"train", "--steps", "bad", "--decay", ""}), "none cosine step");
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
