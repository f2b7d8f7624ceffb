#include <sstream>

#include "tests/support/checks.hpp"
#include "tests/support/commands.hpp"
#include "tests/support/files.hpp"

namespace ringside::test {
namespace {

using nlohmann::json;

class Metrics : public testing::Test {
 protected:
  Metrics() {
    write_pictures(folder, "train", 300);
    write_pictures(folder, "t10k", 20);
  }

  [[nodiscard]] json train(const Words& options) const {
    return run_command(mpirun(2) + ringside() + Words{"train", "--json", "--data", folder.path(), "--log", logs} +
                       options)
        .json();
  }

  [[nodiscard]] std::vector<json> lines() const {
    std::istringstream text(read_file(logs / "metrics.jsonl"));
    std::vector<json> rows;
    for (std::string line; std::getline(text, line);) rows.push_back(json::parse(line));
    return rows;
  }

  /// For each metric, its steps and values in metrics.jsonl. A step that is taken again replaces all from there on.
  [[nodiscard]] json series_in_lines() const {
    std::vector<json> kept;
    for (const json& row : lines()) {
      if (row.contains("loss")) std::erase_if(kept, [&](const json& old) { return old.at("step") >= row.at("step"); });
      kept.push_back(row);
    }
    json series;
    for (const json& row : kept) {
      for (const auto& [name, value] : row.items()) {
        if (name != "step" && name != "time" && !value.is_null()) series[name].push_back({row.at("step"), value});
      }
    }
    return series;
  }

  /// Returns what TensorBoard shows.
  [[nodiscard]] json compare_with_tensorboard() const {
    json shown = run_command({python, source("tests/oracles/tensorboard_scalars.py"), logs}).json();
    const json written = series_in_lines();
    EXPECT_EQ(shown.size(), written.size());
    for (const auto& [name, points] : written.items()) {
      EXPECT_EQ(shown.at(name).size(), points.size()) << name;
      for (std::size_t index = 0; index < points.size(); ++index) {
        EXPECT_EQ(shown.at(name).at(index)[0], points[index][0]) << name;
        EXPECT_FLOAT_EQ(shown.at(name).at(index)[1], points[index][1]) << name;
      }
    }
    return shown;
  }

  Scratch folder;
  std::filesystem::path logs = folder.path() / "logs";
  std::string python = source("build/tensorboard/bin/python");
};

TEST_F(Metrics, HaveALineForEachStepAndForTheEvaluation) {
  const json report = train({"--steps", "3", "--warmup-steps", "4", "--scale-rate", "linear"});
  const std::vector<json> rows = lines();
  ASSERT_EQ(rows.size(), 4);
  EXPECT_NEAR(rows[2].at("loss"), report.at("loss"), 1e-7);
  EXPECT_NEAR(rows[2].at("learning_rate"), 1e-3 * 2 * 3 / 4, 1e-9);
  EXPECT_NEAR(rows[3].at("accuracy"), report.at("accuracy"), 1e-7);
}

TEST_F(Metrics, TensorBoardReadsTheSameStepsAndValuesAcrossAResume) {
  if (!std::filesystem::exists(python)) GTEST_SKIP() << "scripts/test installs TensorBoard";
  const auto saved = folder.path() / "saved";
  const Words options{"--checkpoint", saved, "--clip-norm", "1", "--global-batch", "16"};
  ASSERT_EQ(train(options + Words{"--steps", "6", "--checkpoint-steps", "4"}).at("steps"), 6);
  const json first = compare_with_tensorboard();
  EXPECT_EQ(first.at("loss").size(), 6);
  EXPECT_EQ(first.at("gradient_norm").size(), 6);

  // As if the job had died before its last save. Steps from 128 on take two bytes in the event file.
  ASSERT_GT(std::filesystem::remove_all(saved / "step-000000006"), 0);
  std::this_thread::sleep_for(std::chrono::seconds(1));  // Event files are ordered by the second in their names.
  ASSERT_EQ(train(options + Words{"--steps", "130"}).at("first_step"), 4);
  EXPECT_EQ(lines().size(), 6 + 1 + 126 + 1);
  const json resumed = compare_with_tensorboard();
  EXPECT_EQ(resumed.at("loss").size(), 130);
  EXPECT_EQ(resumed.at("accuracy").size(), 1) << "the first run's evaluation is dropped";
}

}  // namespace
}  // namespace ringside::test
