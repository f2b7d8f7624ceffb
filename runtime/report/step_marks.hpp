#pragma once

#include <array>
#include <cstdint>
#include <utility>
#include <vector>

#include <ringside/device.hpp>
#include <ringside/report.hpp>

namespace ringside::report {

/// The events that bound the parts of one step. Those that a step lacks are not recorded.
struct StepMarks {
  /// From 1.
  std::uint64_t step = 0;
  std::uint64_t epoch = 0;
  std::size_t global_size = 0;
  /// After the copy for a checkpoint, if one was made since the previous step.
  Event saved{};
  /// Before and after the ranks have told each other of batches that the program made.
  Event arrived{};
  Event met{};
  /// These five are the loader's, as in `BatchInfo`.
  Event asked{};
  Event delivered{};
  Event normalized{};
  Event copy_started{};
  Event copied{};
  /// On the compute stream: before forward, after backward, after the wait for the gradients, after the optimizer.
  Event begun{};
  Event computed{};
  Event reduced{};
  Event ended{};
  /// On a GPU, the moment at which the host had queued all of the step.
  Event queued{};
  /// On the reduce stream, before and after each bucket.
  std::vector<std::pair<Event, Event>> buckets{};
  bool replayed = false;
  /// Libraries load kernels and try algorithms in the first step of each size, and a capture takes a few steps more.
  bool warm_up = false;
};

inline constexpr std::array kTimeParts{&TimeShares::input,    &TimeShares::copy,  &TimeShares::all_reduce,
                                       &TimeShares::compute,  &TimeShares::other, &TimeShares::optimizer,
                                       &TimeShares::straggler};

/// Divides a finished step's time, in seconds, with all its waiting for other ranks under `all_reduce`. `previous_end`
/// is empty after a pause that is no part of training, such as set-up or an evaluation.
TimeShares seconds_of(const StepMarks& marks, const Event& previous_end);

/// Whether the GPU finished a step almost as soon as the host had queued it, and so had been waiting for launches.
bool is_launch_bound(const StepMarks& marks);

}  // namespace ringside::report
