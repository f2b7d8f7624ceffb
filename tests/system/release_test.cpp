// What release 0.1.0 promised: its examples go on working, and its files keep their meaning. The release itself wrote
// those files and its answers about them, through tests/oracles/release_files.py.

#include <fmt/core.h>

#include <cmath>

#include "platform/base/environment.hpp"
#include "platform/base/text.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/commands.hpp"
#include "tests/support/files.hpp"

namespace ringside::test {
namespace {

using nlohmann::json;

class Release : public testing::Test {
 protected:
  /// Installs this build, and builds these examples of the release in a project of their own.
  void build_examples(const std::string& names, const Words& options = {}) const {
    folder.write("CMakeLists.txt", R"(
      cmake_minimum_required(VERSION 3.25)
      project(user CXX)
      find_package(ringside 0.1 REQUIRED)
      set(library ringside::ringside)
      if(Torch_DIR)
        find_package(Torch REQUIRED)
        set(library ringside::torch)
      endif()
      foreach(name IN LISTS NAMES)
        add_executable(${name} "${EXAMPLES}/${name}.cpp")
        target_link_libraries(${name} PRIVATE ${library})
      endforeach())");
    const std::string prefix = folder.path() / "installed";
    const Words configure{"cmake", "-S", folder.path(), "-B", program(""), "-GNinja", "-DCMAKE_PREFIX_PATH=" + prefix};
    for (const Words& command : {Words{"cmake", "--install", built(""), "--prefix", prefix},
                                 configure + Words{"-DNAMES=" + names, "-DEXAMPLES=" + stored + "examples"} + options,
                                 Words{"cmake", "--build", program("")}}) {
      const Result result = run_command(command);
      ASSERT_EQ(result.status, 0) << result.out << result.err;
    }
  }

  [[nodiscard]] std::string program(const std::string& name) const { return folder.path() / "build" / name; }

  static std::string output_of(const Words& command) {
    const Result result = run_command(command);
    EXPECT_EQ(result.status, 0) << result.err;
    return result.out;
  }

  static std::string setting_of_this_build(const std::string& name) {
    return output_of({"sh", "-c", R"(sed -n "s/^$0:[A-Z]*=//p" "$1" | tr -d '\n')", name, built("CMakeCache.txt")});
  }

  const std::string stored = source("tests/stored/release-0.1.0/");
  const json answers = json::parse(read_file(stored + "answers.json"));
  Scratch folder;
};

TEST_F(Release, TheStoredExamplesAreItsOwnByteForByte) {
  const std::string commit = "3f2e3547d1089ca6da7b2e43691f35c80da51994";
  const Words git{"git", "-C", source("")};
  if (run_command(git + Words{"cat-file", "-e", commit}).status != 0) GTEST_SKIP() << "git lacks the release's commit";
  for (const std::string name : {"own_data", "own_model", "train_mlp", "train_torch"}) {
    const std::string file = "examples/" + name + ".cpp";
    EXPECT_EQ(read_file(stored + file), output_of(git + Words{"cat-file", "blob", fmt::format("{}:{}", commit, file)}));
  }
}

TEST_F(Release, ItsExamplesCompileAgainstTheInstalledPackageAndRun) {
  ASSERT_NO_FATAL_FAILURE(build_examples("own_data;own_model;train_mlp"));
  const Scratch data;
  write_pictures(data, "train", 300);
  EXPECT_EQ(output_of({program("own_data")}), "1000 samples\n10000 samples\n");
  EXPECT_EQ(output_of(mpirun(2) + Words{program("own_model"), folder.path() / "saved"}), "y = 3.000 x + 2.000\n");
  EXPECT_THAT(output_of(mpirun(2) + Words{program("train_mlp"), data.path()}),
              testing::StartsWith("Trained    6 steps, 900 samples"));
}

TEST_F(Release, ItsLibTorchExampleCompilesAgainstTheInstalledPackageAndResumes) {
  if (!std::filesystem::exists(built("lib/libringside_torch_models.so"))) GTEST_SKIP() << "this build has no LibTorch";
  // LibTorch's package looks for nvcc there.
  const base::ScopedVariable path(
      "PATH", setting_of_this_build("CUDAToolkit_BIN_DIR") + ':' + base::get_variable("PATH").value_or(""));
  ASSERT_NO_FATAL_FAILURE(build_examples("train_torch", {"-DTorch_DIR=" + setting_of_this_build("Torch_DIR")}));
  const Scratch data;
  write_pictures(data, "train", 300);
  write_pictures(data, "t10k", 20);
  const Words train = mpirun(2) + Words{program("train_torch"), data.path()};
  EXPECT_THAT(output_of(train), testing::StartsWith("Trained    2 steps, 300 samples"));
  EXPECT_THAT(output_of(train + Words{folder.path() / "saved", "1"}), testing::StartsWith("Epoch 1: "));
  EXPECT_THAT(output_of(train + Words{folder.path() / "saved", "2"}), testing::StartsWith("Epoch 2: "));
}

TEST_F(Release, ItsCheckpointHasTheSameWeightsAndGoesOnAsItsUnbrokenRunDid) {
  for (const int ranks : {1, 2}) {
    const std::filesystem::path copy = folder.path() / std::to_string(ranks);
    std::filesystem::copy(stored + "checkpoint", copy, std::filesystem::copy_options::recursive);
    const Words resume = mpirun(ranks) + Words{built("tests/small_mlp"), copy};
    // No step is taken, so this digest does not depend on how the CPU rounds.
    EXPECT_EQ(run_command(resume + Words{"10"}).json().at("weights_digest"), answers.at("weights_digest_at_step_10"));
    // The loss does depend on the optimizer's state, and on the loader's place and order.
    const json report = run_command(resume + Words{"20"}).json();
    EXPECT_EQ(report.at("first_step"), 10);
    EXPECT_NEAR(report.at("loss"), answers.at("loss_at_step_20"), 1e-4);
    EXPECT_THAT(report.at("warnings"), IsEmpty());
  }
}

/// Objects may have gained fields since the release.
void expect_same_meaning(const json& then, const json& now, const std::string& where) {
  if (then.is_object() && now.is_object()) {
    for (const auto& [key, value] : then.items())
      expect_same_meaning(value, now.value(key, json("(missing)")), fmt::format("{}/{}", where, key));
  } else if (then.is_array() && now.is_array() && then.size() == now.size()) {
    for (std::size_t index = 0; index < then.size(); ++index)
      expect_same_meaning(then[index], now[index], fmt::format("{}/{}", where, index));
  } else if (then.is_number_float() && now.is_number()) {
    EXPECT_NEAR(now, then, 1e-9 * std::abs(then.get<double>())) << where;
  } else {
    EXPECT_EQ(now, then) << where;
  }
}

TEST_F(Release, ItsReportsMachineAndFabricsGiveTheAnswersThatTheyGaveThen) {
  for (const auto& [question, then] : answers.at("commands").items()) {
    Words command = Words{"env", "--chdir", stored} + ringside();
    for (const std::string_view word : base::words(question)) command.emplace_back(word);
    expect_same_meaning(then, run_command(command).json(), question + ": ");
  }
}

}  // namespace
}  // namespace ringside::test
