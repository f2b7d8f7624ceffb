#include "runtime/report/saved_report.hpp"

#include <fmt/core.h>

#include <cmath>

#include <ringside/error.hpp>

#include "platform/base/text.hpp"
#include "runtime/report/report_json.hpp"

namespace ringside::report {
namespace {

using nlohmann::json;

/// Lays the values that are given over the defaults, so that a structure may have gained members since it was saved.
void overlay(json& defaults, const json& given) {
  if (given.is_null() && defaults.is_number_float()) defaults = NAN;
  if (given.is_null()) return;
  if (defaults.is_number_unsigned() && given.is_number() && given.get<double>() >= 0x1p63)
    throw InputError(fmt::format("{} is out of range", given.dump()));
  if (!defaults.is_object() || !given.is_object()) {
    defaults = given;
    return;
  }
  for (const auto& member : defaults.items()) {
    if (given.contains(member.key())) overlay(member.value(), given[member.key()]);
  }
}

/// Reads an object's fields into members that hold their defaults.
class Fields {
 public:
  explicit Fields(const json& object) : object_(object) {}

  template <class Value>
  void read(const char* name, Value& member) const {
    naming(name, [&](const json& given) { member = over(member, given); });
  }

  /// A list, of which each item starts as `blank`.
  template <class Item>
  void read(const char* name, std::vector<Item>& list, const Item& blank = {}) const {
    naming(name, [&](const json& given) {
      for (const json& item : given.get_ref<const json::array_t&>()) list.push_back(over(blank, item));
    });
  }

  /// Calls `use` on a field that has a value, and puts the field's name to any fault.
  template <class Use>
  void naming(const char* name, Use use) const {
    if (!object_.contains(name) || object_[name].is_null()) return;
    try {
      use(object_[name]);
    } catch (const json::exception& error) {
      const std::string_view cause = error.what();
      throw InputError(fmt::format("in '{}', {}", name, base::excerpt(cause.substr(cause.find("] ") + 2), 200)));
    } catch (const InputError& error) {
      throw InputError(fmt::format("in '{}', {}", name, error.what()));
    }
  }

 private:
  template <class Value>
  static Value over(const Value& blank, const json& given) {
    json whole = blank;
    overlay(whole, given);
    return whole.get<Value>();
  }

  const json& object_;
};

void read_hops(const json& saved, Hops& hops) {
  for (const json& one : saved) {
    for (const auto& [name, hop] :
         {std::pair("read", &hops.read), {"copy", &hops.copy}, {"all_reduce", &hops.all_reduce}}) {
      if (one.at("name") != name) continue;
      const Fields fields(one);
      fields.read("bytes", hop->bytes);
      fields.read("bytes_per_second", hop->bytes_per_second);
      fields.read("hidden", hop->hidden);
    }
  }
}

void read_roofline(const json& saved, Roofline& roofline) {
  const Fields fields(saved);
  fields.read("operations", roofline.operations);
  fields.read("bytes", roofline.bytes);
  fields.read("operations_per_second", roofline.operations_per_second);
  fields.read("peak_operations_per_second", roofline.peak_operations_per_second);
  fields.read("peak_bytes_per_second", roofline.peak_bytes_per_second);
}

}  // namespace

Report read_report(const json& saved) {
  // Where a script's samples could not be counted, its speed is null too.
  const bool is_uncounted = saved.contains("samples") && saved["samples"].is_null();
  for (const std::string name : {"steps", "samples_per_second", "shares", "ranks"}) {
    const bool may_be_null = is_uncounted && name == "samples_per_second";
    if (!saved.contains(name) || (saved[name].is_null() && !may_be_null))
      throw InputError(fmt::format("it has no '{}'", name));
  }
  const Fields fields(saved);
  Report report{.samples_per_second = NAN};
  fields.read("steps", report.steps);
  fields.read("first_step", report.first_step);
  fields.read("skipped_steps", report.skipped_steps);
  fields.read("samples", report.samples);
  fields.read("skipped_samples", report.skipped_samples);
  fields.read("interrupted", report.interrupted);
  fields.read("seconds", report.seconds);
  fields.read("wall_seconds", report.wall_seconds);
  fields.read("samples_per_second", report.samples_per_second);
  fields.read("steady_samples_per_second", report.steady_samples_per_second);
  fields.read("step_seconds", report.step_seconds);
  fields.read("warm_up", report.warm_up);
  fields.read("replayed_steps", report.replayed_steps);
  fields.read("fused", report.fused);
  fields.read("tf32", report.tf32);
  fields.read("loss", report.loss);
  fields.read("bucket_bytes", report.bucket_bytes);
  fields.read("parameters", report.parameters);
  fields.read("global_batch", report.global_batch);
  fields.read("accumulation", report.accumulation);
  fields.read("weights_digest", report.weights_digest);
  fields.read("shares", report.shares);
  fields.read("verdict", report.verdict);
  fields.read("cause", report.cause);
  fields.read("advice", report.advice);
  fields.read("expected_gain", report.expected_gain);
  fields.read("slow_rank", report.slow_rank);
  fields.read("loader", report.loader);
  fields.read("transport", report.transport);
  fields.read("ring", report.ring);
  fields.read("host_order", report.host_order);
  fields.read("built_rings", report.built_rings);
  fields.read("cores_per_rank", report.cores_per_rank);
  fields.read("ranks", report.ranks);
  fields.read("timeline", report.timeline);
  fields.read("warnings", report.warnings);
  fields.read("date", report.date);
  fields.read("model", report.model);
  fields.read("best_step", report.best_step);
  fields.read("stopped_early", report.stopped_early);
  fields.read("tokens_per_second", report.tokens_per_second);
  fields.naming("evaluations", [&](const json& list) { list.get_to(report.evaluations); });
  fields.naming("hops", [&](const json& hops) { read_hops(hops, report.hops); });
  fields.naming("roofline", [&](const json& roofline) { read_roofline(roofline, report.roofline.emplace()); });

  // JSON has null for a number that is not finite.
  fields.read("epochs", report.epochs, {.loss = NAN});
  Evaluation test{.loss = NAN, .accuracy = NAN, .step = report.steps};
  fields.read("evaluated", test.samples);
  fields.read("evaluation_loss", test.loss);
  fields.read("accuracy", test.accuracy);
  fields.naming("metrics", [&](const json& metrics) {
    for (const auto& [name, value] : metrics.items()) test.metrics[name] = value.is_null() ? NAN : value.get<double>();
  });
  if (test.samples != 0) report.evaluation = test;

  if (report.ranks.empty()) throw InputError("it has no ranks");
  if (report.first_step > report.steps) throw InputError("its 'first_step' is beyond its 'steps'");
  return report;
}

}  // namespace ringside::report
