// Stands in for libnccl. On a non-blocking communicator every call that may return ncclInProgress does, and takes
// effect only on the second poll after it.

#include <fmt/core.h>
#include <nccl.h>

#include <thread>

#include "platform/device/kernels/combine.hpp"
#include "tests/standins/fabric.hpp"
#include "tests/standins/memory.hpp"
#include "tests/standins/nccl_process.hpp"
#include "tests/standins/nccl_rings.hpp"
#include "tests/standins/streams.hpp"
#include "tests/standins/world.hpp"

using namespace standin;

/// Never freed, so that a stale handle can be recognised.
struct ncclComm {  // NOLINT(readability-identifier-naming): what ncclComm_t points to
  Fabric fabric;
  int device;
  bool blocking;
  /// The call in progress, which says when it has finished.
  std::function<ncclResult_t()> pending{};
  int polls = 0;
  bool connected = false;
  bool finalized = false;
  bool error_reported = false;
  std::atomic<bool> ended = false;
  std::atomic<bool> entered = false;
  std::atomic<int> kernels = 0;
  std::atomic<ncclResult_t> error = ncclSuccess;
};

namespace {

/// Marks a thread's stay inside a communicator.
class Visit {
 public:
  explicit Visit(ncclComm_t comm) : comm_(comm) {
    require(comm != nullptr && !comm->ended, "a communicator was used after ncclCommAbort or ncclCommDestroy");
    require(!comm->entered.exchange(true), "two threads were inside one communicator");
    std::this_thread::yield();
  }
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;
  ~Visit() { comm_->entered = false; }

 private:
  ncclComm_t comm_;
};

ncclResult_t begin(ncclComm_t comm, std::function<ncclResult_t()> call) {
  require(!comm->pending, "an NCCL call came while the one before was still in progress");
  require(!comm->error_reported, "a communicator was used after it had reported an error");
  require(!comm->finalized, "a communicator was used after ncclCommFinalize");
  if (comm->blocking) {
    if (const int injected = injected_status("ncclBlockingCall")) return static_cast<ncclResult_t>(injected);
    ncclResult_t result = call();
    for (; result == ncclInProgress; result = call()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    return result;
  }
  comm->pending = std::move(call);
  comm->polls = 0;
  return ncclInProgress;
}

/// With the action "hang:CODE" it fails as NCCL's kernels do when a peer is lost, and so runs until it is aborted.
void run_kernel(ncclComm_t comm, const std::function<void()>& kernel) {
  const std::string action = fault("ncclKernel").value_or("");
  if (action.empty() && comm->error == ncclSuccess && !comm->ended) kernel();
  if (!action.empty() && action != "hang") {
    nccl_warning("the stand-in's connection was closed");
    comm->error = static_cast<ncclResult_t>(std::stoi(action.substr(action.find(':') + 1)));
  }
  while (action.starts_with("hang") && !comm->ended) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  --comm->kernels;
}

/// NCCL's last act in these calls is to set the thread's device again, which makes a context there if it has none.
ncclResult_t end(ncclComm_t comm) {
  require(current_device() == comm->device, "ending a communicator made a context on another GPU");
  check_nccl_environment();
  comm->ended = true;
  return ncclSuccess;
}

ncclResult_t launch(ncclComm_t comm, cudaStream_t stream, const std::function<void()>& kernel) {
  check_stream(stream);
  require(stream->device == comm->device, "a stream and a communicator are on different devices");
  stream->awaiting_nccl = true;
  return begin(comm, [=] {
    const ncclResult_t result = std::exchange(comm->connected, true) ? ncclSuccess : connect_peers(comm->fabric);
    if (result == ncclSuccess) {
      ++comm->kernels;
      push(stream, [=] { run_kernel(comm, kernel); });
    }
    stream->awaiting_nccl = false;
    return result;
  });
}

ringside::DataType type_of(ncclDataType_t type) {
  using enum ringside::DataType;
  constexpr std::array kByNcclNumber{kInt8,   kUint8,   kInt32,   kUint32,  kInt64,
                                     kUint64, kFloat16, kFloat32, kFloat64, kBfloat16};
  return kByNcclNumber.at(type);
}

std::size_t bytes_of(std::size_t count, ncclDataType_t type) { return count * size_of(type_of(type)); }

using Blocks = std::vector<std::vector<std::uint8_t>>;

/// Every collective here starts with each rank getting all ranks' input. `finish` then makes this rank's output.
ncclResult_t collective(const std::string& call, const void* from, std::size_t bytes, void* to, ncclComm_t comm,
                        cudaStream_t stream, const std::function<std::vector<std::uint8_t>(Blocks&)>& finish) {
  const Visit visit(comm);
  return launch(comm, stream, [=] {
    const auto* own = static_cast<std::uint8_t*>(backing(from, bytes, comm->device));
    Blocks inputs(comm->fabric.size, {own, own + bytes});
    std::vector<Transfer> transfers;
    for (int peer = 0; peer < comm->fabric.size; ++peer) {
      for (const bool sending : {true, false}) {
        auto* data = reinterpret_cast<char*>(inputs[sending ? comm->fabric.rank : peer].data());
        if (peer != comm->fabric.rank) transfers.push_back({peer, sending, data, bytes, call});
      }
    }
    comm->fabric.run(transfers, comm->ended);
    const std::vector<std::uint8_t> output = finish(inputs);
    std::copy(output.begin(), output.end(), static_cast<std::uint8_t*>(backing(to, output.size(), comm->device)));
  });
}

std::vector<std::uint8_t> reduce(Blocks& inputs, ncclDataType_t type, ncclRedOp_t op) {
  using enum ringside::Reduction;
  require(op == ncclSum || op == ncclMin || op == ncclMax, "the stand-in knows only sum, min and max");
  const std::size_t count = inputs[0].size() / bytes_of(1, type);
  for (std::size_t rank = 1; rank < inputs.size(); ++rank) {
    const ringside::kernels::Combine combine{inputs[0].data(),
                                             inputs[rank].data(),
                                             type_of(type),
                                             op == ncclSum ? kSum : op == ncclMin ? kMin : kMax,
                                             1,
                                             count};
    combine.for_each([](std::size_t length, auto apply, auto*... arrays) {
      for (std::size_t i = 0; i < length; ++i) apply(arrays[i]...);
    });
  }
  return inputs[0];
}

/// NCCL calls an operation in place only if the rank's own part is exactly where it belongs.
void check_in_place(const void* whole, const void* part, std::size_t part_bytes, ncclComm_t comm) {
  const std::uintptr_t offset = reinterpret_cast<std::uintptr_t>(part) - reinterpret_cast<std::uintptr_t>(whole);
  require(offset >= part_bytes * comm->fabric.size || offset == part_bytes * comm->fabric.rank,
          "buffers overlap without being in place");
}

struct OpenGroup {
  int depth = 0;
  ncclComm_t comm = nullptr;
  cudaStream_t stream = nullptr;
  std::vector<Transfer> transfers{};
};

thread_local OpenGroup group;

ncclResult_t end_group() {
  if (--group.depth > 0 || group.transfers.empty()) return ncclSuccess;
  const OpenGroup closed = std::exchange(group, {});
  const Visit visit(closed.comm);
  return launch(closed.comm, closed.stream, [closed] {
    std::vector<Transfer> transfers = closed.transfers;
    for (Transfer& transfer : transfers)
      transfer.data = backing_array(transfer.data, transfer.bytes, closed.comm->device);
    closed.comm->fabric.run(transfers, closed.comm->ended);
  });
}

ncclResult_t point_to_point(bool sending, const void* data, std::size_t bytes, int peer, ncclComm_t comm,
                            cudaStream_t stream) {
  if (peer < 0 || peer >= comm->fabric.size) return ncclInvalidArgument;
  require(group.transfers.empty() || (group.comm == comm && group.stream == stream),
          "a group spans streams or communicators");
  group.comm = comm;
  group.stream = stream;
  group.transfers.push_back(
      {peer, sending, static_cast<char*>(const_cast<void*>(data)), bytes, fmt::format("a send of {} bytes", bytes)});
  ++group.depth;
  return end_group();
}

}  // namespace

const char* ncclGetErrorString(ncclResult_t result) {
  return result == ncclRemoteError ? "remote process exited or there was a network error" : "a stand-in's error";
}

const char* ncclGetLastError(ncclComm_t /*comm*/) { return last_nccl_warning(); }

ncclResult_t ncclGetVersion(int* version) {
  STANDIN_CALL(ncclResult_t);
  *version = std::stoi(setting("STANDIN_NCCL_VERSION", std::to_string(NCCL_VERSION_CODE)));
  return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  STANDIN_CALL(ncclResult_t);
  check_nccl_environment();
  *id = make_fabric();
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* result, int size, ncclUniqueId id, int rank, ncclConfig_t* config) {
  STANDIN_CALL(ncclResult_t);
  require(config != nullptr && config->magic == 0xcafebeef, "an ncclConfig_t is not from NCCL_CONFIG_INITIALIZER");
  check_nccl_environment();
  const bool blocking = nccl_parameter("NCCL_COMM_BLOCKING", config->blocking) != 0;
  const std::string gpu = gpus_by_ordinal()[current_device()].bus_id(4);

  ncclComm_t comm = *result =
      new ncclComm{{id, rank, size, setting("NCCL_HOSTID") + " " + gpu}, current_device(), blocking};
  return begin(comm, [comm, stuck = fault("ncclBootstrap").has_value(), channels = std::vector<Channel>()]() mutable {
    if (stuck || !comm->fabric.everyone_joined()) return ncclInProgress;
    if (comm->fabric.has_duplicate_gpu()) return ncclInvalidUsage;
    if (channels.empty()) channels = choose_channels(comm->fabric);
    if (!comm->fabric.everyone_published()) return ncclInProgress;
    join_channels(comm->fabric, channels);
    return ncclSuccess;
  });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  STANDIN_CALL(ncclResult_t);
  const Visit visit(comm);
  *state = comm->error;
  if (comm->pending && *state == ncclSuccess) {
    *state = ++comm->polls < 2 ? ncclInProgress : comm->pending();
    if (*state != ncclInProgress) comm->pending = nullptr;
  }
  if (*state != ncclSuccess && *state != ncclInProgress) {
    comm->error = *state;
    comm->error_reported = true;
  }
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* from, void* to, std::size_t count, ncclDataType_t type, ncclRedOp_t op,
                           ncclComm_t comm, cudaStream_t stream) {
  STANDIN_CALL(ncclResult_t);
  return collective(fmt::format("an all-reduce of {} of type {} by {}", count, type, op), from, bytes_of(count, type),
                    to, comm, stream, [=](Blocks& inputs) { return reduce(inputs, type, op); });
}

ncclResult_t ncclReduceScatter(const void* from, void* to, std::size_t count, ncclDataType_t type, ncclRedOp_t op,
                               ncclComm_t comm, cudaStream_t stream) {
  STANDIN_CALL(ncclResult_t);
  const std::size_t bytes = bytes_of(count, type);
  check_in_place(from, to, bytes, comm);
  return collective(fmt::format("a reduce-scatter of {} of type {} by {}", count, type, op), from,
                    bytes * comm->fabric.size, to, comm, stream, [=](Blocks& inputs) {
                      const std::vector<std::uint8_t> all = reduce(inputs, type, op);
                      return std::vector(all.data() + bytes * comm->fabric.rank,
                                         all.data() + bytes * (comm->fabric.rank + 1));
                    });
}

ncclResult_t ncclAllGather(const void* from, void* to, std::size_t count, ncclDataType_t type, ncclComm_t comm,
                           cudaStream_t stream) {
  STANDIN_CALL(ncclResult_t);
  check_in_place(to, from, bytes_of(count, type), comm);
  return collective(fmt::format("an all-gather of {} of type {}", count, type), from, bytes_of(count, type), to, comm,
                    stream, [](Blocks& inputs) {
                      std::vector<std::uint8_t> all;
                      for (const auto& input : inputs) all.insert(all.end(), input.begin(), input.end());
                      return all;
                    });
}

ncclResult_t ncclBroadcast(const void* from, void* to, std::size_t count, ncclDataType_t type, int root,
                           ncclComm_t comm, cudaStream_t stream) {
  STANDIN_CALL(ncclResult_t);
  return collective(fmt::format("a broadcast of {} of type {} from {}", count, type, root), from, bytes_of(count, type),
                    to, comm, stream, [=](Blocks& inputs) { return inputs.at(root); });
}

ncclResult_t ncclGroupStart() {
  STANDIN_CALL(ncclResult_t);
  ++group.depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  STANDIN_CALL(ncclResult_t);
  return group.depth == 0 ? ncclInvalidUsage : end_group();
}

ncclResult_t ncclSend(const void* data, std::size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  STANDIN_CALL(ncclResult_t);
  return point_to_point(true, data, bytes_of(count, type), peer, comm, stream);
}

ncclResult_t ncclRecv(void* data, std::size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  STANDIN_CALL(ncclResult_t);
  return point_to_point(false, data, bytes_of(count, type), peer, comm, stream);
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  STANDIN_CALL(ncclResult_t);
  const Visit visit(comm);
  return begin(comm, [comm] {
    comm->finalized = comm->kernels == 0;
    return comm->finalized ? ncclSuccess : ncclInProgress;
  });
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  STANDIN_CALL(ncclResult_t);
  const Visit visit(comm);
  require(comm->finalized, "a communicator was destroyed before ncclCommFinalize had finished");
  return end(comm);
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  STANDIN_CALL(ncclResult_t);
  const Visit visit(comm);
  return end(comm);
}
