#include "cli/commands.hpp"
#include "platform/base/json.hpp"
#include "platform/base/output_file.hpp"
#include "tools/scale/saved.hpp"

namespace ringside::cli {
namespace {

struct ReportOptions {
  std::string file, html, title;
  bool as_json = false;
};

int show_report(ReportOptions& options) {
  const nlohmann::json saved = scale::read_saved(base::Source::load(options.file));
  base::check_outputs({{"--html", options.html}}, {{"the report", options.file == "-" ? "/dev/stdin" : options.file}});
  base::Results results;
  if (!options.html.empty())
    results.files = {{options.html, scale::saved_html(saved, {options.title, scale::date_of_file(options.file)})}};
  if (options.as_json) {
    results.printed = base::json_text(saved);
  } else if (options.html.empty()) {
    results.printed = scale::saved_text(saved);
  }
  base::write_results(results);
  return 0;
}

}  // namespace

void add_report(CLI::App& root) {
  CLI::App& app =
      add_command(root, "report", "Show a saved report of 'train' or 'scale' as text, or write it as a page",
                  "ringside report run.json --html run.html");
  ReportOptions& options = on_run(app, show_report);
  add_text(app, "file", "FILE", options.file, "What --save or --json wrote, or - for standard input")->required();
  add_text(app, "--html", "FILE", options.html, "Write a page here, in place of the text");
  add_text(app, "--title", "TEXT", options.title, "The page's title (default: the model and the devices)")
      ->needs("--html");
  app.add_flag("--json", options.as_json, "Print the saved report as JSON");
}

}  // namespace ringside::cli
