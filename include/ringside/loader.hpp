#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <iterator>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <ringside/dataset.hpp>
#include <ringside/device.hpp>

namespace ringside {

namespace detail {
struct BatchInfo;
struct FieldAddresses;
}  // namespace detail

/// Which part of each global batch is this rank's.
struct Shard {
  int rank = 0;
  int world_size = 1;

  bool operator==(const Shard&) const = default;
};

struct LoaderOptions {
  Shard shard{};
  /// Samples in a step, over all ranks. The last batch of an epoch may be shorter.
  std::size_t global_batch = 256;
  /// The order depends on the seed and the epoch alone, never on the number of ranks or workers. That of data with
  /// blocks of its own also depends on the global batch.
  std::uint64_t seed = 0;
  bool shuffle = true;
  /// Threads that read samples. 0 takes one for each of the rank's CPUs, up to 16. For arrays and tokens, which need
  /// no decoding, it takes one fewer, from 1 to 4.
  int workers = 0;
  /// Slots in the pool, at least 2. 0 takes as many as the workers can fill at once, and three more.
  int depth = 0;
  /// For cold disks: shuffles blocks of this many neighbouring samples, and then the samples within each run of
  /// `shuffle_window` blocks. 0 shuffles single samples. Tables, and shards and tokens in a bucket, have blocks of
  /// their own.
  std::size_t shuffle_block = 0;
  std::size_t shuffle_window = 32;
  /// How many damaged samples this rank may replace with sound ones. One more is an error.
  std::size_t max_skipped = 0;
  /// Leaves out an epoch's last batch if it is short, for a model that cannot take few samples or none.
  bool drop_last = false;
  /// For images that the loader normalises: overrides the transform's type and order of channels. Other data ignores
  /// it. A checkpoint made with one layout resumes with any other.
  std::optional<InputLayout> layout{};
  /// For tokens: a sample with an input or a target that is not below this is damaged. Pass on `Model::vocabulary`.
  std::optional<std::size_t> vocabulary{};
};

/// Totals since a loader was made. They include batches that were read ahead.
struct LoaderStatistics {
  /// Seconds, summed over the workers. All the time in a `Dataset` of your own counts as `read`.
  double read = 0;
  double decode = 0;
  double transform = 0;
  /// Seconds of the copy stream.
  double copy = 0;
  /// Seconds for which the caller was kept waiting for a batch.
  double wait = 0;
  std::uint64_t bytes_read = 0;
  std::uint64_t bytes_copied = 0;
  std::uint64_t samples = 0;
  /// Different damaged samples in the batches handed out so far.
  std::uint64_t skipped = 0;
};

/// This rank's part of one global batch, in device memory: a lease on a loader's slot. Work queued on the device's
/// compute stream may use it until the loader is asked for the next batch.
struct Batch {
  const void* inputs = nullptr;
  const void* targets = nullptr;
  /// Samples on this rank. It is 0 when a batch has fewer samples than there are ranks.
  std::size_t size = 0;
  /// Samples on all ranks: what a mean loss divides by.
  std::size_t global_size = 0;
  std::uint64_t epoch = 0;
  /// For Ringside's own use. A trainer takes a program's own batches as `Tensors` instead.
  const detail::BatchInfo* info = nullptr;
  /// In order, the places in this batch where a sound sample stands in for a damaged one. An evaluation must leave
  /// them out, or it would count those samples twice. It is empty unless `LoaderOptions::max_skipped` is set.
  std::span<const std::size_t> replaced{};
  /// For `field`: where the fields of the whole share lie, and how many of its samples come before these.
  const detail::FieldAddresses* addresses = nullptr;
  std::size_t first = 0;

  /// Any of `SampleSpec::fields`, for all the samples. Throws if there is none of that name.
  [[nodiscard]] const void* field(std::string_view name) const;
};

/// How `Loader::next` hands a batch over.
struct Delivery {
  /// Device memory of the caller's own for each of `SampleSpec::fields`, aligned to 16 bytes and with room for
  /// `Loader::next_size` samples. The compute stream writes the batch there, and the loader never touches it again.
  /// Without any, a batch is a lease.
  std::span<void* const> fields{};
  /// Is called every 50 ms while the batch is still being read. If it throws, the loader stays where it was.
  std::function<void()> while_waiting{};
};

/// Reads ahead into a fixed pool of pinned slots, and copies each to the device while earlier batches compute.
/// A `for` loop over it runs to the end of the current epoch, and the next loop takes the next epoch.
/// Use it from the thread that uses the compute stream. The device must outlive it.
class Loader {
 public:
  class Iterator {
   public:
    using value_type = Batch;
    using difference_type = std::ptrdiff_t;

    const Batch& operator*() const { return *batch_; }
    Iterator& operator++();
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t /*end*/) const { return batch_ == nullptr; }

   private:
    friend class Loader;
    Loader* loader_ = nullptr;
    const Batch* batch_ = nullptr;
  };

  Loader(Device& device, std::shared_ptr<const Dataset> dataset, const LoaderOptions& options = {});
  Loader(Loader&&) noexcept;
  Loader& operator=(Loader&&) noexcept;
  /// Waits for the compute stream, which may still be reading a batch.
  ~Loader();

  /// Ends the lease on the previous batch and returns the next, going on into the next epoch if need be.
  /// Blocks until it has been read, and throws if it could not be.
  const Batch& next();
  const Batch& next(const Delivery& delivery);
  /// The `Batch::size` of the next batch.
  [[nodiscard]] std::size_t next_size() const;
  /// Blocks until the workers have read as far ahead as they may. They are then idle until `next` or `seek`.
  void fill();
  Iterator begin();
  static std::default_sentinel_t end() { return {}; }

  /// The same on every rank.
  [[nodiscard]] std::uint64_t batches_per_epoch() const;
  /// The number of the next batch, counted from the start of training.
  [[nodiscard]] std::uint64_t position() const;
  /// Ends the lease on the current batch, and makes `position` the next. It reads nothing in between.
  void seek(std::uint64_t position);
  /// Of the batches as they are on the device.
  [[nodiscard]] const SampleSpec& spec() const;
  /// Any thread may call this.
  [[nodiscard]] LoaderStatistics statistics() const;
  /// The data set's warnings, and then one for each sample that has been skipped.
  [[nodiscard]] const std::vector<std::string>& warnings() const;
  [[nodiscard]] const PinStatus& memory() const;

 private:
  class Impl;
  std::unique_ptr<Impl> prefetcher_;
};

}  // namespace ringside
