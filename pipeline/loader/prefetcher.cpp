#include "pipeline/loader/prefetcher.hpp"

#include <fmt/core.h>
#include <pthread.h>

#include <algorithm>

#include <ringside/error.hpp>

#include "platform/base/clock.hpp"
#include "platform/base/host_memory.hpp"
#include "platform/base/overrides.hpp"
#include "platform/topology/placement/binding.hpp"

namespace ringside::pipeline {
namespace {

constexpr int kMaxWorkers = 256;
constexpr int kMaxSlots = 1024;
constexpr std::chrono::milliseconds kWaitingCalls{50};

LoaderOptions with_defaults(LoaderOptions options, const Dataset& data, std::size_t largest_batch) {
  const bool cheap = dynamic_cast<const MappedDataset*>(&data) != nullptr;
  const auto cpus = static_cast<int>(topology::current_cpus().size());
  options.workers = base::Overrides::current().workers.value_or(options.workers);
  if (options.workers == 0) options.workers = cheap ? std::clamp(cpus - 1, 1, 4) : std::clamp(cpus, 1, 16);
  if (options.workers < 1 || options.workers > kMaxWorkers) {
    throw InputError(fmt::format("a loader takes 1 to {} workers, not {}", kMaxWorkers, options.workers));
  }
  // Workers take cheap batches whole, and share costly ones.
  const int busy_slots = cheap ? options.workers : static_cast<int>((options.workers - 1) / largest_batch) + 1;
  if (options.depth == 0) options.depth = busy_slots + 3;
  if (options.depth < 2 || options.depth > kMaxSlots) {
    throw InputError(fmt::format("a loader's depth is 2 to {} slots, not {}", kMaxSlots, options.depth));
  }
  return options;
}

std::shared_ptr<const Dataset> required(std::shared_ptr<const Dataset> dataset) {
  if (!dataset)
    throw InputError(
        "a loader needs a data set, and was given a null pointer, as open_test_dataset returns if no test set lies "
        "beside the data");
  return dataset;
}

/// The host's other ranks are taken to have as large a pool.
void check_pool_fits(std::size_t slots, std::size_t samples, std::size_t sample_bytes, int local_ranks) {
  const double wanted =
      static_cast<double>(slots) * static_cast<double>(samples) * static_cast<double>(sample_bytes) * local_ranks;
  const auto memory = static_cast<double>(base::host_memory_bytes());
  if (wanted <= memory / 2) return;
  throw InputError(
      fmt::format("{} slots of {} samples{} take {:.1f} GB, over half of this host's memory ({:.1f} GB): lower "
                  "the batch size or the depth",
                  slots, samples, local_ranks > 1 ? fmt::format(" on each of {} ranks", local_ranks) : "", wanted / 1e9,
                  memory / 1e9));
}

/// How many samples a worker claims next, after it read `samples` in `seconds`. It grows at most eightfold.
std::size_t next_claim_size(std::size_t size, std::size_t samples, double seconds) {
  constexpr double kClaimSeconds = 500e-6;  // Long enough that taking the lock costs little.
  const double affordable = static_cast<double>(samples) * kClaimSeconds / std::max(seconds, 1e-6);
  return std::clamp<std::size_t>(static_cast<std::size_t>(affordable), 1, 8 * size);
}

}  // namespace

Prefetcher::Prefetcher(Device& device, std::shared_ptr<const Dataset> dataset, const LoaderOptions& options)
    : dataset_(required(std::move(dataset))),
      sampler_(*dataset_, options),
      info_{.identity = detail::BatchInfo::new_identity(),
            .dataset = dataset_.get(),
            .spec = delivered_spec(*dataset_, options.layout),
            .transformed_shape = delivered_spec(*dataset_).input.shape,
            .options = with_defaults(options, *dataset_, sampler_.largest_batch()),
            .dataset_size = dataset_->size(),
            .largest_batch = sampler_.largest_batch(),
            .warnings = dataset_->warnings()},
      reader_(*dataset_, sampler_, options),
      device_(*device::backend_of(device)),
      prefetch_(base::Overrides::current().prefetch),
      compute_(device.compute()),
      copy_(device.make_stream("copy")),
      slots_(info_.options.depth) {
  check_pool_fits(slots_.size(), info_.largest_batch, reader_.bytes_per_sample(), device_.local_processes());
  read_ahead_ = start_reading_ahead(*dataset_, sampler_, info_.options, device_.local_processes());
  info_.fingerprint = dataset_->fingerprint();  // It may wait for a bucket, so the first batches are asked for first.
  for (std::string& warning : warnings_on_order(*dataset_, sampler_, info_.options, device_.local_processes()))
    info_.warnings.push_back(std::move(warning));
  const std::size_t slot_bytes = reader_.layout().bytes;
  PinnedBuffer pool = device.allocate_pinned(slot_bytes * slots_.size());
  pinned_ = std::move(pool.buffer);
  info_.memory = std::move(pool.status);
  on_device_ = device.allocate(pinned_.bytes());
  if (dataset_->normalization()) normalizer_.emplace(device, *dataset_, info_.spec, info_.largest_batch);
  info_.pool_bytes = pinned_.bytes() + on_device_.bytes() + (normalizer_ ? normalizer_->bytes() : 0);
  for (std::size_t index = 0; index < slots_.size(); ++index)
    slots_[index] = {.host = pinned_.data() + index * slot_bytes, .device = on_device_.data() + index * slot_bytes};
  delivered_.fields = info_.spec.fields();
  delivered_.starts.resize(delivered_.fields.size());
  try {
    for (int worker = 0; worker < info_.options.workers; ++worker) workers_.emplace_back([this] { work(); });
  } catch (...) {
    stop();
    throw;
  }
}

Prefetcher::~Prefetcher() { stop(); }

/// A worker's loop. It holds the lock except while it reads samples or queues a copy.
void Prefetcher::work() {
  pthread_setname_np(pthread_self(), "loader");
  std::size_t claim_size = 1;
  std::unique_lock lock(mutex_);
  for (;;) {
    // Otherwise it would fill a slot that the consumer has yet to release.
    work_offered_.wait(lock, [this] { return stopping_ || has_work(); });
    if (stopping_) return;
    const Claim own = claim(claim_size);
    ++busy_workers_;
    if (has_work()) work_offered_.notify_one();
    lock.unlock();
    ReadResult result = fill(own);
    claim_size = std::min(next_claim_size(claim_size, own.end - own.first, result.seconds), info_.largest_batch);
    lock.lock();
    account(own, result);
    if (slot_of(own.batch).unread == 0) stage(own, lock);
    if (--busy_workers_ == 0 && seeking_) work_done_.notify_one();
  }
}

bool Prefetcher::has_work() const { return !seeking_ && claimed_ < (prefetch_ ? released_ + slots_.size() : wanted_); }

Prefetcher::Claim Prefetcher::claim(std::size_t samples) {
  const BatchSpan span = sampler_.batch(claimed_);
  const Claim own{claimed_, span, claimed_samples_, std::min(span.size, claimed_samples_ + samples)};
  if (own.first == 0) {
    Slot& slot = slot_of(own.batch);
    slot.unread = span.size;
    slot.skipped.clear();
    slot.error = nullptr;
    for (ReadAhead& ahead : read_ahead_) ahead.follow(own.batch);
  }
  claimed_samples_ = own.end == span.size ? 0 : own.end;
  if (own.end == span.size) ++claimed_;
  return own;
}

ReadResult Prefetcher::fill(const Claim& claim) {
  const Slot& slot = slot_of(claim.batch);
  try {
    slot.copied.synchronize();  // Otherwise the slot's previous batch would change in mid-copy.
    return reader_.read(claim.span, claim.first, claim.end, slot.host);
  } catch (...) {
    return {.error = std::current_exception()};
  }
}

void Prefetcher::account(const Claim& claim, ReadResult& result) {
  Slot& slot = slot_of(claim.batch);
  slot.unread -= claim.end - claim.first;
  std::move(result.skipped.begin(), result.skipped.end(), std::back_inserter(slot.skipped));
  if (result.error && (!slot.error || result.failed_at < slot.failed_at)) {
    slot.error = result.error;
    slot.failed_at = result.failed_at;
  }
  statistics_.decode += base::Seconds(result.costs.decode).count();
  statistics_.transform += base::Seconds(result.costs.transform).count();
  statistics_.read += result.seconds - base::Seconds(result.costs.decode + result.costs.transform).count();
  statistics_.bytes_read += result.costs.bytes_read;
  statistics_.samples += claim.end - claim.first;
}

void Prefetcher::stage(const Claim& claim, std::unique_lock<std::mutex>& lock) {
  Slot& slot = slot_of(claim.batch);
  const std::size_t bytes = reader_.layout().bytes_for(claim.span.size);
  double earlier_copy_seconds = 0;
  lock.unlock();
  try {
    if (!slot.error) {
      earlier_copy_seconds = take_copy_seconds(slot);
      const std::lock_guard copying(copy_mutex_);
      copy_.wait(slot.last_used);  // Otherwise an earlier step's input would change during its backward pass.
      slot.copy_started = copy_.record();
      copy_.copy(slot.device, slot.host, bytes);
      slot.copied = copy_.record();
      slot.copy_timed = false;
    }
  } catch (...) {
    slot.error = std::current_exception();
  }
  lock.lock();
  statistics_.copy += earlier_copy_seconds;
  statistics_.bytes_copied += slot.error ? 0 : bytes;
  slot.staged = claim.batch + 1;
  work_done_.notify_one();
}

const Batch& Prefetcher::next(const Delivery& delivery) {
  if (!delivery.fields.empty() && delivery.fields.size() != delivered_.fields.size()) {
    throw InputError(fmt::format("a batch has {} fields, but memory was given for {}", delivered_.fields.size(),
                                 delivery.fields.size()));
  }
  const device::PhaseScope phase(device_, kWaitingForInput);
  end_lease();
  info_.asked = compute_.record();
  if (!prefetch_) info_.asked.synchronize();  // Otherwise reading would still overlap the previous step.
  const Slot& slot = await_batch(delivery.while_waiting);
  if (slot.error) std::rethrow_exception(slot.error);
  compute_.wait(slot.copied);  // Otherwise the step would train on the slot's previous batch.
  info_.delivered = compute_.record();
  info_.copy_started = slot.copy_started;
  info_.copied = slot.copied;
  info_.position = position_;
  const BatchSpan span = sampler_.batch(position_++);
  info_.is_full = span.global_size == std::min<std::size_t>(info_.options.global_batch, info_.dataset_size);
  place_fields(slot, span.size, delivery.fields);
  batch_ = {.inputs = delivered_.starts[0],
            .targets = delivered_.starts[1],
            .size = span.size,
            .global_size = span.global_size,
            .epoch = span.epoch,
            .info = &info_,
            .replaced = replaced_,
            .addresses = &delivered_};
  if (normalizer_) info_.normalized = compute_.record();
  return batch_;
}

/// Queues the normalising of images, and the copies to the caller's memory if it has given any.
void Prefetcher::place_fields(const Slot& slot, std::size_t samples, std::span<void* const> own_memory) {
  const detail::SlotLayout& layout = reader_.layout();
  for (std::size_t field = 0; field < delivered_.starts.size(); ++field) {
    const std::byte* leased = slot.device + layout.offsets[field];
    void* own = own_memory.empty() ? nullptr : own_memory[field];
    if (field == 0 && normalizer_) {
      delivered_.starts[0] = normalizer_->run(compute_, leased, samples, own);
    } else if (own != nullptr) {
      compute_.copy(own, leased, samples * layout.sizes[field]);
      delivered_.starts[field] = static_cast<const std::byte*>(own);
    } else {
      delivered_.starts[field] = leased;
    }
  }
}

/// Releases the previous batch's slot to the workers, and blocks until the next batch has been staged.
Prefetcher::Slot& Prefetcher::await_batch(const std::function<void()>& while_waiting) {
  std::unique_lock lock(mutex_);
  wanted_ = position_ + 1;
  if (!prefetch_) work_offered_.notify_one();
  if (released_ < position_) {
    Slot& used = slot_of(released_++);
    if (used.copied.done()) statistics_.copy += take_copy_seconds(used);
    used.last_used = info_.asked;
    work_offered_.notify_one();
  }
  Slot& slot = slot_of(position_);
  if (slot.staged != wanted_) {
    const base::Clock::time_point start = base::Clock::now();
    // Until it is staged, `copied` is the previous batch's.
    while (!work_done_.wait_for(lock, kWaitingCalls, [&] { return slot.staged == wanted_; })) {
      lock.unlock();
      if (while_waiting) while_waiting();
      lock.lock();
    }
    statistics_.wait += base::Seconds(base::Clock::now() - start).count();
  }
  count_skipped(slot);
  info_.statistics = statistics_;
  return slot;
}

/// Counted as batches are handed out, so that the limit is met at the same batch however far the workers have got.
void Prefetcher::count_skipped(Slot& slot) {
  replaced_.clear();
  for (const Damage& damage : slot.skipped) replaced_.push_back(damage.place);
  std::ranges::sort(replaced_);
  replaced_.erase(std::unique(replaced_.begin(), replaced_.end()), replaced_.end());
  std::ranges::sort(slot.skipped, {}, &Damage::index);
  for (const Damage& damage : slot.skipped) {
    if (info_.skipped.contains(damage.index)) continue;
    if (info_.skipped.size() == info_.options.max_skipped) {
      throw InputError(fmt::format("{}; that is one more damaged sample than the {} that may be skipped",
                                   damage.problem, info_.skipped.size()));
    }
    info_.skipped.insert(damage.index);
    statistics_.skipped = info_.skipped.size();
    info_.warnings.push_back("skipped " + damage.problem);
  }
}

/// Tells those who kept pointers into the current batch that it is no longer theirs.
void Prefetcher::end_lease() {
  for (const auto& release : info_.on_release) release();
  info_.on_release.clear();
}

void Prefetcher::wait_until_idle() {
  const device::PhaseScope phase(device_, kWaitingForInput);
  std::unique_lock lock(mutex_);
  // A worker that goes idle tells nobody, which would cost a steady step a wake-up.
  while (has_work() || busy_workers_ != 0) work_done_.wait_for(lock, std::chrono::milliseconds(1));
}

void Prefetcher::seek(std::uint64_t position) {
  if (position > UINT64_MAX / 2) throw InputError(fmt::format("a loader cannot seek to batch {}", position));
  if (position == position_) return;
  const device::PhaseScope phase(device_, kWaitingForInput);
  end_lease();
  const Event last_used = compute_.record();
  std::unique_lock lock(mutex_);
  seeking_ = true;
  work_done_.wait(lock,
                  [this] { return busy_workers_ == 0; });  // Otherwise one would stage a batch from before the seek.
  for (Slot& slot : slots_) {
    slot.staged = 0;
    slot.last_used = last_used;
  }
  position_ = released_ = claimed_ = wanted_ = position;
  claimed_samples_ = 0;
  seeking_ = false;
  work_offered_.notify_one();
}

LoaderStatistics Prefetcher::statistics() {
  const std::lock_guard lock(mutex_);
  return statistics_;
}

void Prefetcher::stop() noexcept {
  end_lease();
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  work_offered_.notify_all();
  {
    // A read may hang, and the watchdog must then end the wait.
    const device::PhaseScope phase(device_, kWaitingForInput);
    for (std::thread& worker : workers_) worker.join();
    read_ahead_.clear();
  }
  // Otherwise the slots would be freed under a copy or a step.
  device::drain(copy_);
  device::drain(compute_);
}

/// Returns how long the slot's last copy took, which must be done. Each copy is counted once.
double Prefetcher::take_copy_seconds(Slot& slot) {
  if (slot.copy_timed) return 0;
  slot.copy_timed = true;
  return slot.copied.seconds_since(slot.copy_started);
}

}  // namespace ringside::pipeline
