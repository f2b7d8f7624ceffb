#pragma once

#include <cstddef>

#include <ringside/data_type.hpp>
#include <ringside/device.hpp>

namespace ringside {

namespace detail {
struct Collective;
}  // namespace detail

/// The size up to which buckets of gradients grow, unless a trainer is told otherwise.
inline constexpr std::size_t kDefaultBucketBytes = std::size_t{25} << 20;

/// docs/reference/launching.md describes each.
enum class RingMode { kPlanned, kRankOrder, kForced, kExplicit };

/// Collective operations, in place on device memory. Get it from `Context::communicator`.
///
/// Every rank makes the same calls in the same order, from one thread and on one stream at a time. Each call queues
/// its work and returns; on GPUs it first waits for one other rank to make the call. Every rank gets the same bits, and
/// docs/reference/launching.md says when every run does. If ranks' arguments differ, or a rank stays away for longer
/// than the timeout, the stream fails with an error that says so. A stream that is being captured into a CUDA graph is
/// refused. The communicator must outlive the work that it queued.
class Communicator {
 public:
  virtual ~Communicator() = default;

  /// Device memory that collectives reach by the shortest route; any other device memory works too.
  /// Collective, and blocks. Ranks free such a buffer together.
  [[nodiscard]] virtual Buffer allocate(std::size_t bytes) = 0;

  void all_reduce(void* data, std::size_t count, DataType type, Reduction reduction, Stream& stream);
  void all_reduce(float* data, std::size_t count, Stream& stream) {
    all_reduce(data, count, DataType::kFloat32, Reduction::kSum, stream);
  }
  /// `data` has `count` elements for each rank, in rank order. Afterwards this rank's own are the result, and the rest
  /// are undefined.
  void reduce_scatter(void* data, std::size_t count, DataType type, Reduction reduction, Stream& stream);
  /// `data` has room for `count` elements from each rank, in rank order, with this rank's own in place.
  void all_gather(void* data, std::size_t count, DataType type, Stream& stream);
  void broadcast(void* data, std::size_t count, DataType type, int root, Stream& stream);
  /// Holds back the stream until every rank's has come this far.
  void barrier(Stream& stream);

 protected:
  friend struct detail::Collective;

  virtual void start(const detail::Collective& collective, Stream& stream) = 0;
};

}  // namespace ringside
