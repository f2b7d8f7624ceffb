// `ringside report`, and the pages that it and `scale` write.

#include <random>

#include "platform/base/xml.hpp"
#include "runtime/report/saved_report.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/commands.hpp"
#include "tests/support/files.hpp"
#include "tools/scale/result.hpp"
#include "tools/scale/saved.hpp"

namespace ringside::test {
namespace {

using nlohmann::json;

class Pages : public testing::Test {
 protected:
  static json stored(const std::string& name) { return json::parse(read_file(source("tests/stored/" + name))); }

  static Result report(const Words& options) { return run_command(ringside() + Words{"report"} + options); }

  /// The words of a saved run's page, with each piece of text on a line of its own.
  [[nodiscard]] std::string words_of(const std::string& file, const Words& options = {}) const {
    const Result result = report(Words{file, "--html", page} + options);
    EXPECT_EQ(result.status, 0) << result.err;
    EXPECT_EQ(result.out, "");
    const std::string html = read_file(page);
    EXPECT_THAT(html, Not(testing::ContainsRegex("<script|src=|href=|url\\(")));
    const std::size_t start = html.find("<main");
    pugi::xml_document body;
    EXPECT_TRUE(body.load_string(html.substr(start, html.find("</body>") - start).c_str()));
    std::string words;
    for (const pugi::xpath_node& text : body.select_nodes("//text()")) words += text.node().value() + std::string("\n");
    return words;
  }

  Scratch folder;
  const std::string page = folder.path() / "page.html";
};

TEST_F(Pages, ASavedRunReadsAsItDidWhenItRanAndItsPageSaysWhatRanWhenAndOnWhat) {
  write_pictures(folder, "train", 300);
  write_pictures(folder, "t10k", 20);
  const std::string file = folder.path() / "run.json";
  const auto today = [] { return run_command({"env", "LC_ALL=C", "date", "-u", "+Measured on %-d %B %Y, "}).out; };
  const std::string before = today();
  const Result run = run_command(mpirun(2) + ringside() + Words{"train", "--data", folder.path(), "--save", file});
  ASSERT_EQ(run.status, 0) << run.err;
  const json saved = json::parse(read_file(file));
  EXPECT_EQ(report({file}).out, run.out);
  EXPECT_EQ(report({file, "--json"}).json(), saved);
  // This fails if `Report` gains a member that the reader lacks.
  EXPECT_EQ(json::parse(to_json(report::read_report(saved))), saved);

  const std::string words = words_of(file);
  const auto on = [](const std::string& line) { return HasSubstr(line.substr(0, line.size() - 1)); };
  EXPECT_THAT(words, AllOf(HasSubstr("\nTraining mlp on 2 CPU ranks\n"), testing::AnyOf(on(before), on(today())),
                           HasSubstr("\n2 training processes, with "), HasSubstr("\n6 steps and 900 samples in ")));
  const std::string processor =
      run_command({"sed", "-n", "/^model name/{s/^[^:]*: *//;s/ *$//;p;q}", "/proc/cpuinfo"}).out;
  if (!processor.empty()) {
    EXPECT_THAT(words, HasSubstr("\nProcessor\n" + processor));
  }
  EXPECT_THAT(words_of(file, {"--title", "Rack <7> & co"}), HasSubstr("\nRack <7> & co\n"));
  EXPECT_THAT(read_file(page), HasSubstr("<title>Rack &lt;7&gt; &amp; co"));
}

TEST_F(Pages, EveryStoredRunIsShownWholeWithTheDateOfItsFile) {
  for (const auto& [name, title, speed] : std::vector<std::tuple<std::string, std::string, std::string>>{
           {"report-1.json", "Training a model of 670 thousand parameters on 1 CPU rank", "13327"},
           {"release-0.1.0/report.json", "Training a model of 670 thousand parameters on 1 CPU rank", "663"},
           {"scaling-1.json", "Scaling mlp from 1 to 2 CPU ranks", "13327"},
           {"release-0.1.0/scaling.json", "Scaling mlp from 1 to 2 CPU ranks", "215"}}) {
    const std::string file = folder.write("saved.json", stored(name).dump());
    ASSERT_EQ(run_command({"touch", "-d", "2024-03-01T14:05:09Z", file}).status, 0);
    EXPECT_THAT(words_of(file),
                AllOf(HasSubstr(title), HasSubstr("a file of 1 March 2024, 14:05 UTC"), HasSubstr(speed),
                      HasSubstr("\nHosts\n1 (vm)\n"), HasSubstr("AVX2, OpenBLAS Zen")));
    EXPECT_THAT(report({file}).out, HasSubstr(speed));
    EXPECT_EQ(report({file, "--json"}).json(), stored(name));
  }
}

TEST_F(Pages, TakeFieldsThatAreMissingOrUnknownAndKeepNamesAsText) {
  json saved = json::parse(R"({"version": 1, "steps": 5, "samples_per_second": 80, "global_batch": 8, "later": [1],
    "shares": {"compute": 0.75, "tea_break": 0.25, "unmeasured": null}, "verdict": "weather", "cause": "rain",
    "advice": "wait\u001b[2J", "date": "2025-12-31T23:59:59Z", "model": "</title><script>",
    "ranks": [{"host": "a1", "device": "cuda", "device_name": "NVIDIA H100", "gpu": "0000:18:00.0", "later": 1,
               "shares": {"tea_break": 0.375}},
              {"host": "a2", "device": "cuda", "device_name": "NVIDIA H100", "gpu": "0000:18:00.0"}]})");
  const std::string file = folder.write("saved.json", saved.dump());
  EXPECT_THAT(words_of(file), AllOf(HasSubstr("Training </title><script> on 2 NVIDIA H100 GPUs"),
                                    HasSubstr("Measured on 31 December 2025, 23:59 UTC"), HasSubstr("2 (a[1-2])"),
                                    HasSubstr("The verdict is weather (cause: rain)."), HasSubstr("tea break 25.0%"),
                                    HasSubstr("\n37.5%\n"), Not(HasSubstr("unmeasured"))));
  EXPECT_THAT(report({file}).out, AllOf(HasSubstr("weather"), HasSubstr("wait?[2J")));
  saved.update({{"verdict", "compute"}, {"cause", "unknown"}, {"steps", 5.0}});
  EXPECT_THAT(words_of(folder.write("saved.json", saved.dump())),
              AllOf(HasSubstr("\ncannot tell\n"), Not(HasSubstr("is what limits it")), HasSubstr("\n5 steps")));

  const Result idle =
      run_command(ringside() + Words{"train", "--data", "synthetic:samples=64", "--steps", "0", "--json"});
  EXPECT_THAT(words_of(folder.write("idle.json", idle.out)), AllOf(HasSubstr("took no step"), Not(HasSubstr("nan"))));
  json failed = stored("scaling-1.json");
  failed["runs"] = json::array();
  EXPECT_THAT(words_of(folder.write("failed.json", failed.dump())), HasSubstr("no run finished"));
}

TEST_F(Pages, AFurtherPartOfAStepIsChargedWithItsPoints) {
  std::vector<std::vector<json>> reports;
  json result = stored("scaling-1.json");
  for (const json& run : result.at("runs")) reports.push_back({run.at("report")});
  json& shares = reports[1][0]["shares"];
  for (json& share : shares) share = share.get<double>() * 0.6;
  shares["saving"] = 0.4;
  result.update(scale::summarise_runs(reports));
  const json& run = result.at("runs")[1];
  double points = 100 * run.at("efficiency").get<double>();
  for (const double lost : run.at("points_lost")) points += lost;
  EXPECT_NEAR(points, 100, 1e-6);
  EXPECT_THAT(scale::scaling_text(result), AllOf(HasSubstr("saving"), HasSubstr("40.0%")));
  EXPECT_THAT(scale::scaling_csv(result), AllOf(HasSubstr(",command,\"saving_share\",\"saving_points_lost\"\r\n"),
                                                HasSubstr(",0.4000,40.0000\r\n")));
}

TEST_F(Pages, BadInputIsNamedAndLosesNothing) {
  const auto with = [](const char* pointer, const json& value) {
    json saved = stored("report-1.json");
    saved[json::json_pointer(pointer)] = value;
    return saved.dump();
  };
  folder.write("page.html", "the old page");
  for (const auto& [text, message] : std::vector<std::pair<std::string, std::string>>{
           {"", "is not a report"},
           {"Trained    3 steps", "is not a report"},
           {stored("machine-1.json").dump(), "is not a report"},
           {with("/steps", 200).substr(0, 300), "is damaged: parse error at line 1"},
           {with("/version", 2), "has version 2, and this Ringside reads version 1"},
           {with("/shares", nullptr), "is damaged: it has no 'shares'"},
           {with("/ranks", json::array()), "it has no ranks"},
           {with("/samples", -1), "in 'samples', -1 is out of range"},
           {with("/samples", 1ULL << 63), "in 'samples', 9223372036854775808 is out of range"},
           {with("/ranks/0/numa_node", 1e30), "in 'ranks', 1e+30 is out of range"},
           {with("/slow_rank", 0.5), "in 'slow_rank', 0.5 is out of range, or not a whole number"},
           {with("/accumulation", 1LL << 32), "in 'accumulation', 4294967296 is out of range"},
           {with("/ranks/0/shares/compute", "most"), "in 'ranks', type must be number"}}) {
    const Result result = report({folder.write("bad.json", text), "--html", page});
    EXPECT_EQ(result.status, 2) << message;
    EXPECT_THAT(result.messages("error"), ElementsAre(AllOf(HasSubstr("bad.json"), HasSubstr(message))));
  }
  EXPECT_EQ(read_file(page), "the old page");
  const std::string file = folder.write("run.json", stored("report-1.json").dump());
  EXPECT_THAT(report({file, "--html", file}).err, HasSubstr("would overwrite the report"));
  EXPECT_EQ(json::parse(read_file(file)), stored("report-1.json"));
  EXPECT_THAT(run_command(ringside() + Words{"scale", "--from", file}).err, HasSubstr("'ringside report' shows it"));
}

TEST_F(Pages, AnyChangedValueIsShownOrRefused) {
  const json odd = json::parse(R"([null, -1, 0, 1e300, 99999, "x", "", [], {}, true])");
  std::mt19937 random(6);
  for (const char* name : {"report-1.json", "scaling-1.json"}) {
    const json whole = stored(name);
    const json flat = whole.flatten();
    int shown = 0;
    for (int round = 0; round < 100; ++round) {
      json saved = whole;
      const auto place = std::next(flat.begin(), static_cast<std::ptrdiff_t>(random() % flat.size()));
      saved[json::json_pointer(place.key())] = odd[random() % odd.size()];
      try {
        EXPECT_THAT(scale::saved_text(scale::read_saved({"saved.json", saved.dump()})), HasSubstr("samples/s"));
        ++shown;
      } catch (const InputError& error) {
        EXPECT_THAT(error.what(), HasSubstr("saved.json")) << place.key();
      }
    }
    EXPECT_THAT(shown, AllOf(testing::Gt(20), testing::Lt(100)));
  }
}

TEST_F(Pages, UnderRunTheReportSaysThatRanksShareCpus) {
  const Words train = ringside() + Words{"train", "--data", "synthetic:shape=8", "--steps", "3", "--json"};
  const json saved =
      run_command(Words{"taskset", "-c", "0"} + ringside() + Words{"run", "-n", "2", "--"} + train).json();
  EXPECT_THAT(saved.at("warnings").get<Words>(), testing::Contains(HasSubstr("2 ranks share CPUs 0")).Times(1));
  EXPECT_THAT(words_of(folder.write("run.json", saved.dump())), HasSubstr("Warning: 2 ranks share CPUs 0"));
}

}  // namespace
}  // namespace ringside::test
