#include "runtime/report/cpu_meter.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "platform/base/clock.hpp"
#include "platform/base/processes.hpp"
#include "platform/base/text.hpp"

namespace ringside::report {
namespace {

double number_at(const std::vector<std::string_view>& words, std::size_t index) {
  return index < words.size() ? static_cast<double>(base::parse_integer<std::uint64_t>(words[index]).value_or(0)) : 0;
}

std::map<int, CpuCounters::Thread> read_threads() {
  std::map<int, CpuCounters::Thread> threads;
  std::error_code gone;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task", gone)) {
    const std::string name = base::first_line(task.path() / "comm");
    const std::string line = base::first_line(task.path() / "schedstat");
    if (line.empty() || name == "checkpoint") continue;
    const auto nanoseconds = base::words(line);
    threads[base::parse_integer(task.path().filename().native()).value_or(0)] = {
        name == "loader", number_at(nanoseconds, 0) / 1e9, number_at(nanoseconds, 1) / 1e9};
  }
  return threads;
}

void read_cpus(const topology::CpuSet& cpus, CpuCounters& counters) {
  enum Column : std::size_t { kUser = 1, kNice, kSystem, kSteal = 8 };
  const auto tick = 1 / static_cast<double>(sysconf(_SC_CLK_TCK));
  std::ifstream file("/proc/stat");
  for (std::string line; std::getline(file, line) && line.starts_with("cpu");) {
    const auto ticks = base::words(line);
    const std::optional<int> cpu = base::parse_integer(ticks[0].substr(3));
    if (!cpu || !cpus.contains(*cpu)) continue;
    counters.busy += (number_at(ticks, kUser) + number_at(ticks, kNice) + number_at(ticks, kSystem)) * tick;
    counters.stolen += number_at(ticks, kSteal) * tick;
  }
}

/// Version 2 of control groups has "cpu.max" and microseconds, where version 1 has two files and nanoseconds.
std::optional<CpuCounters::Quota> read_quota(const std::string& group) {
  const std::string limits = base::first_line(group + "/cpu.max") + ' ' +
                             base::first_line(group + "/cpu.cfs_quota_us") + ' ' +
                             base::first_line(group + "/cpu.cfs_period_us");
  CpuCounters::Quota quota{.period = number_at(base::words(limits), 1) / 1e6,
                           .allowed = number_at(base::words(limits), 0) / 1e6};
  if (quota.allowed == 0) return std::nullopt;
  std::ifstream file(group + "/cpu.stat");
  std::string name;
  for (double value = 0; file >> name >> value;) {
    if (name == "nr_throttled") quota.throttled_periods = value;
    if (name == "throttled_usec") quota.throttled = value / 1e6;
    if (name == "throttled_time") quota.throttled = value / 1e9;
  }
  return quota;
}

/// How long a group stood still. The kernel sums that over an unknown number of CPUs, but in a throttled period the
/// same CPUs ran for just the quota.
double seconds_throttled(const CpuCounters::Quota& before, const CpuCounters::Quota& after) {
  const double periods = after.throttled_periods - before.throttled_periods;
  const double throttled = after.throttled - before.throttled;
  return periods > 0 ? periods * after.period * throttled / (throttled + periods * after.allowed) : 0;
}

double seconds_in(const timeval& time) {
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_usec) / 1e6;
}

}  // namespace

CpuCounters CpuCounters::read(const topology::CpuSet& cpus) {
  CpuCounters counters{.threads = read_threads()};
  for (const std::string& group : base::cgroup_folders("cpu")) {
    if (const auto quota = read_quota(group)) counters.quotas[group] = *quota;
  }
  read_cpus(cpus, counters);
  rusage own{};
  getrusage(RUSAGE_SELF, &own);
  counters.wall = base::now_seconds();
  counters.running = seconds_in(own.ru_utime) + seconds_in(own.ru_stime);
  counters.major_faults = own.ru_majflt;
  counters.minor_faults = own.ru_minflt;
  return counters;
}

void CpuMeter::add(const CpuCounters& before, const CpuCounters& after) {
  sum_.wall += after.wall - before.wall;
  sum_.running += after.running - before.running;
  sum_.busy += after.busy - before.busy;
  sum_.stolen += after.stolen - before.stolen;
  sum_.major_faults += after.major_faults - before.major_faults;
  sum_.minor_faults += after.minor_faults - before.minor_faults;
  for (const auto& [id, thread] : after.threads) {
    const CpuCounters::Thread earlier = before.threads.contains(id) ? before.threads.at(id) : CpuCounters::Thread{};
    CpuCounters::Thread& sum = sum_.threads[id];
    sum = {thread.loads, sum.running + thread.running - earlier.running,
           sum.waiting + thread.waiting - earlier.waiting};
  }
  double throttled = 0;
  for (const auto& [group, quota] : after.quotas) {
    if (before.quotas.contains(group))
      throttled = std::max(throttled, seconds_throttled(before.quotas.at(group), quota));
  }
  throttled_ += throttled;
}

void CpuMeter::describe(RankReport& rank) const {
  if (sum_.wall <= 0) return;
  const auto fraction = [&](double seconds) { return std::clamp(seconds / sum_.wall, 0.0, 1.0); };
  CpuCounters::Thread loader;
  double busiest = 0;
  for (const auto& [id, thread] : sum_.threads) {
    if (thread.loads) {
      loader.running += thread.running;
      loader.waiting += thread.waiting;
    } else {
      busiest = std::max(busiest, thread.running);
    }
  }
  // A step waits for the slowest of the threads that do its work. Those that only poll give way on purpose.
  for (const auto& [id, thread] : sum_.threads) {
    if (!thread.loads && thread.running >= busiest / 2)
      rank.cpu_wait_fraction = std::max(rank.cpu_wait_fraction.value_or(0), fraction(thread.waiting));
  }
  RankUsage& usage = rank.usage;
  usage.loader_cpu_wait_fraction = loader.waiting > 0 ? loader.waiting / (loader.running + loader.waiting) : 0;
  usage.own_cpus = sum_.running / sum_.wall;
  usage.loader_cpus = loader.running / sum_.wall;
  // The CPUs' counters move in ticks, so the last one proves nothing.
  constexpr double kTick = 0.01;
  usage.foreign_cpus = std::max(0.0, sum_.busy - sum_.running - kTick) / sum_.wall;
  usage.steal_fraction = std::max(0.0, sum_.stolen - kTick) / std::max(sum_.wall, sum_.busy + sum_.stolen);
  usage.throttled_fraction = fraction(throttled_);
  usage.major_faults = sum_.major_faults;
  usage.minor_faults = sum_.minor_faults;
}

}  // namespace ringside::report
