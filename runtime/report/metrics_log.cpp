#include "runtime/report/metrics_log.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "platform/base/processes.hpp"

namespace ringside::report {
namespace {

// An event file is a series of TFRecords, each holding a protocol buffer: Event {1: wall time, 2: step, 3: file
// version, 5: Summary {1: Value {1: tag, 2: simple value}}, 7: SessionLog {1: status}}.

enum WireType { kVarint = 0, kEightBytes = 1, kDelimited = 2, kFourBytes = 5 };

void put_varint(std::string& out, std::uint64_t value) {
  for (; value >= 0x80; value >>= 7U) out += static_cast<char>(value | 0x80U);
  out += static_cast<char>(value);
}

void put_key(std::string& out, unsigned field, WireType type) { put_varint(out, field << 3U | type); }

template <class Value>
void put_raw(std::string& out, Value value) {
  const auto bytes = std::bit_cast<std::array<char, sizeof value>>(value);
  out.append(bytes.begin(), bytes.end());
}

void put_text(std::string& out, unsigned field, std::string_view text) {
  put_key(out, field, kDelimited);
  put_varint(out, text.size());
  out += text;
}

std::uint32_t masked_crc32c(std::string_view bytes) {
  std::uint32_t crc = ~0U;
  for (const char byte : bytes) {
    crc ^= static_cast<unsigned char>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1U ^ (0x82f63b78U & -(crc & 1U));
  }
  return std::rotr(~crc, 15) + 0xa282ead8U;
}

double wall_time() { return base::Seconds(std::chrono::system_clock::now().time_since_epoch()).count(); }

}  // namespace

MetricsLog::MetricsLog(const std::filesystem::path& folder)
    : folder_(folder),
      lines_(folder / "metrics.jsonl"),
      events_(folder / fmt::format("events.out.tfevents.{:.0f}.{}.{}", wall_time(), base::this_host(), getpid())) {
  constexpr std::size_t kRoomForSomeSteps = 8192;
  unwritten_lines_.reserve(kRoomForSomeSteps);
  unwritten_events_.reserve(kRoomForSomeSteps);
  if (lines_.ends_in_mid_line()) unwritten_lines_ = "\n";
  start_event(0);
  put_text(text_, 3, "brain.Event:2");
  end_event();
  flush();
}

void MetricsLog::start_at(std::uint64_t step) {
  constexpr std::string_view kStatusStart = "\x08\x01";
  if (started_) return;
  started_ = true;
  // TensorBoard's Python loader ignores the first that it meets, and an earlier run may have written none.
  for (int copy = 0; copy < 2; ++copy) {
    start_event(step);
    put_text(text_, 7, kStatusStart);
    end_event();
  }
}

void MetricsLog::start_event(std::uint64_t step) {
  text_.clear();
  put_key(text_, 1, kEightBytes);
  put_raw(text_, wall_time());
  if (step == 0) return;
  put_key(text_, 2, kVarint);
  put_varint(text_, step);
}

void MetricsLog::end_event() {
  summary_.clear();
  put_raw(summary_, std::uint64_t{text_.size()});
  put_raw(summary_, masked_crc32c(summary_));
  summary_ += text_;
  put_raw(summary_, masked_crc32c(text_));
  unwritten_events_ += summary_;
}

void MetricsLog::write(const Evaluation& evaluation) {
  std::vector<Metric> metrics{{"evaluation_loss", evaluation.loss}, {"accuracy", evaluation.accuracy}};
  for (const auto& [name, value] : evaluation.metrics) metrics.push_back({name, value});
  append(evaluation.step, metrics);
  flush();
}

void MetricsLog::append(std::uint64_t step, std::span<const Metric> metrics) {
  text_.clear();
  summary_.clear();
  const auto out = std::back_inserter(text_);
  fmt::format_to(out, R"({{"step": {}, "time": {:.3f})", step, wall_time());
  for (const auto& [name, value] : metrics) {
    if (!std::isfinite(value)) {
      fmt::format_to(out, R"(, "{}": null)", name);
      continue;
    }
    fmt::format_to(out, R"(, "{}": {:.9g})", name, value);
    constexpr std::size_t kBesidesTheName = 2 + 1 + sizeof(float);
    put_key(summary_, 1, kDelimited);
    put_varint(summary_, name.size() + kBesidesTheName);
    put_text(summary_, 1, name);
    put_key(summary_, 2, kFourBytes);
    put_raw(summary_, static_cast<float>(value));
  }
  text_ += "}\n";
  unwritten_lines_ += text_;
  start_event(step);
  put_text(text_, 5, summary_);
  end_event();
  if (step % 16 == 0 || base::Clock::now() - flushed_ > base::Seconds(1)) flush();
}

void MetricsLog::flush() {
  for (const auto& [file, records] : {std::pair(&lines_, &unwritten_lines_), std::pair(&events_, &unwritten_events_)}) {
    const bool written = file->append(*records);
    if (!written && failure_.empty())
      failure_ = fmt::format("the metrics in {} are incomplete: {}", folder_, std::strerror(errno));
    // What could not be written is lost, but for the newline that ends a torn line.
    records->resize(!written && file == &lines_ && records->starts_with('\n') ? 1 : 0);
  }
  flushed_ = base::Clock::now();
}

}  // namespace ringside::report
