#include "runtime/report/trace.hpp"

#include <fmt/format.h>

#include <array>

#include "platform/base/json.hpp"

namespace ringside::report {
namespace {

constexpr std::array kTracks{"compute stream", "copy stream", "reduce stream"};

std::size_t track_of(const TimelineSpan& span) {
  if (span.part == "copying") return 1;
  return span.part == "bucket" ? 2 : 0;
}

std::size_t thread_id(int rank, std::size_t track) { return (rank + 1) * kTracks.size() + track; }

std::string name_event(const char* kind, int rank, std::size_t track, const std::string& name) {
  const nlohmann::json event{
      {"ph", "M"}, {"name", kind}, {"pid", rank + 1}, {"tid", thread_id(rank, track)}, {"args", {{"name", name}}}};
  return event.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace

std::string trace_json(const collectives::ControlPlane& control, const std::vector<TimelineSpan>& spans) {
  std::string trace = R"({"displayTimeUnit": "ms", "traceEvents": [)";
  for (int rank = 0; rank < control.size(); ++rank) {
    trace += (rank == 0 ? "\n" : ",\n") + name_event("process_name", rank, 0, control.describe(rank));
    for (std::size_t track = 0; track < kTracks.size(); ++track)
      trace += ",\n" + name_event("thread_name", rank, track, kTracks.at(track));
  }
  for (const TimelineSpan& span : spans) {
    // Each is cut a little short, so that rounding cannot make neighbours overlap.
    const double microseconds = std::max(0.0, span.seconds * (1e6 - 1) - 0.005);
    trace += ",\n";
    trace += fmt::format(R"({{"ph":"X","name":"{}","pid":{},"tid":{},"ts":{:.3f},"dur":{:.3f},"args":{{"step":{}}}}})",
                         span.part, span.rank + 1, thread_id(span.rank, track_of(span)), span.start * 1e6, microseconds,
                         span.step);
  }
  return trace + "\n]}\n";
}

}  // namespace ringside::report
