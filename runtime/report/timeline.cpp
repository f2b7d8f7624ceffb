#include "runtime/report/timeline.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>

#include "platform/topology/output_file.hpp"
#include "runtime/report/step_log.hpp"

namespace ringside {
namespace {

using nlohmann::json;

struct Look {
  const char* name;
  int track;
};
constexpr std::array kLooks{Look{"input", 0},     Look{"copy", 0},    Look{"compute", 0}, Look{"all_reduce", 0},
                            Look{"optimizer", 0}, Look{"copying", 1}, Look{"bucket", 2}};
constexpr std::array kTracks{"compute stream", "copy stream", "reduce stream"};

double now() { return Seconds(Clock::now().time_since_epoch()).count(); }

std::string track_names(const Group& group, int rank) {
  const auto name = [&](const char* kind, std::size_t track, const std::string& text) {
    return json{{"ph", "M"},
                {"name", kind},
                {"pid", rank + 1},
                {"tid", (rank + 1) * kTracks.size() + track},
                {"args", {{"name", text}}}}
        .dump(-1, ' ', false, json::error_handler_t::replace);
  };
  std::string events = name("process_name", 0, group.describe(rank));
  for (std::size_t track = 0; track < kTracks.size(); ++track)
    events += ",\n" + name("thread_name", track, kTracks.at(track));
  return events;
}

}  // namespace

double clock_offset(Group& group) {
  // Whatever a rank put into an exchange, it put there before any other rank came out of it.
  double least = -1e300;
  double most = 1e300;
  double entered = -1e300;
  for (int round = 0; round < 8; ++round) {
    const double entering = now();
    const double leader = group.exchange("aligning clocks", entering).front();
    most = std::min(most, now() - leader);
    least = std::max(least, entered - leader);
    entered = entering;
  }
  // Ranks that share a clock need no estimate.
  return least <= 0 && most >= 0 ? 0 : (least + most) / 2;
}

std::size_t Timeline::capacity_for(int ranks, std::size_t buckets, bool tracing) {
  return std::max(kShownSteps * (kLooks.size() + buckets), tracing ? kMostSpans / ranks : 0);
}

void Timeline::push(std::uint64_t step, Part part, double start, double seconds) {
  if (seconds > 0) spans_[count_++ % spans_.size()] = {step, last_time_ + start, static_cast<float>(seconds), part};
}

void Timeline::add(const StepMarks& marks, const TimeShares& parts) {
  if (last_begun_.backend() != nullptr) last_time_ += marks.begun.seconds_since(last_begun_);
  last_begun_ = marks.begun;
  if (marks.copied.backend() != nullptr) {
    const double delivered = marks.delivered.seconds_since(marks.begun);
    push(marks.step, Part::kInput, delivered - parts.copy - parts.input, parts.input);
    push(marks.step, Part::kCopy, delivered - parts.copy, parts.copy);
    push(marks.step, Part::kCopying, marks.copy_started.seconds_since(marks.begun),
         marks.copied.seconds_since(marks.copy_started));
  }
  push(marks.step, Part::kCompute, 0, parts.compute);
  for (const auto& [before, after] : marks.buckets)
    push(marks.step, Part::kBucket, before.seconds_since(marks.begun), after.seconds_since(before));
  push(marks.step, Part::kAllReduce, parts.compute, parts.all_reduce);
  push(marks.step, Part::kOptimizer, parts.compute + parts.all_reduce, parts.optimizer);
}

json Timeline::gather(detail::Job& job, const std::filesystem::path& trace_file) const {
  Group& group = job.group();
  const bool tracing = group.exchange("the timeline", !trace_file.empty()).front();
  const Event anchor = job.device().compute().record();
  anchor.synchronize();
  const double origin = count_ == 0 ? 0 : now() - anchor.seconds_since(last_begun_) - last_time_;
  const double shift = origin - clock_offset(group);
  json::binary_t own;
  for (std::uint64_t index = count_ - std::min<std::uint64_t>(count_, spans_.size());
       index < count_ && (tracing || group.rank() < kShownRanks); ++index) {
    Span span = spans_[index % spans_.size()];
    span.start += shift;
    const auto* bytes = reinterpret_cast<const std::uint8_t*>(&span);
    own.insert(own.end(), bytes, bytes + sizeof span);
  }
  std::vector<std::vector<Span>> all;
  double first = 1e300;
  for (const json& theirs : group.exchange("the timeline", own)) {
    const json::binary_t& bytes = theirs.get_binary();
    std::vector<Span>& spans = all.emplace_back(bytes.size() / sizeof(Span));
    std::copy(bytes.begin(), bytes.end(), reinterpret_cast<std::uint8_t*>(spans.data()));
    for (const Span& span : spans) first = std::min(first, span.start);
  }

  json shown = json::array();
  std::string trace = "{\"displayTimeUnit\": \"ms\", \"traceEvents\": [\n";
  const bool writes = tracing && group.rank() == 0;
  for (int rank = 0; rank < group.size(); ++rank) {
    if (writes) trace += (rank == 0 ? "" : ",\n") + track_names(group, rank);
    for (const Span& span : all[rank]) {
      const auto [name, track] = kLooks.at(static_cast<std::size_t>(span.part));
      if (rank < kShownRanks && span.step + kShownSteps > all[rank].back().step)
        shown.push_back({{"rank", rank},
                         {"step", span.step},
                         {"part", name},
                         {"start", span.start - first},
                         {"seconds", span.seconds}});
      if (!writes) continue;
      // A little short, so that rounding cannot make neighbours overlap.
      fmt::format_to(std::back_inserter(trace),
                     ",\n{{\"ph\":\"X\",\"name\":\"{}\",\"pid\":{},\"tid\":{},\"ts\":{:.3f},\"dur\":{:.3f},\"args\":{{"
                     "\"step\":{}}}}}",
                     name, rank + 1, (rank + 1) * kTracks.size() + track, (span.start - first) * 1e6,
                     std::max(0.0, span.seconds * (1e6 - 1) - 0.005), span.step);
    }
  }
  std::vector<std::string> warnings;
  try {
    const Ending ending = ending_for(!job.late_failure().empty(), count_ != 0);
    if (writes) write_results({.files = {{trace_file, trace + "\n]}\n"}}, .ending = ending});
  } catch (const Error& error) {
    warnings.emplace_back(error.what());  // The report is worth more than the trace.
  }
  if (tracing) job.warn(warnings);
  return shown;
}

}  // namespace ringside
