#include "python/native/process.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>

#include "platform/base/json.hpp"
#include "platform/base/overrides.hpp"
#include "platform/device/backend.hpp"
#include "platform/storage/remote/bucket.hpp"
#include "python/native/bindings.hpp"
#include "python/native/interpreter.hpp"
#include "runtime/session/device_choice.hpp"
#include "runtime/session/rank.hpp"

namespace ringside::python {
namespace {

session::BoundRank bind_for_python(DeviceChoice device, int cores_per_rank, bool has_cuda) {
  if (cores_per_rank < 0) throw InputError("the cores per rank must not be negative");
  launcher::Environment environment = launcher::read_environment();
  if (device == DeviceChoice::kAuto) device = session::parse_device_choice(environment.device);
  if (!has_cuda && device == DeviceChoice::kCuda)
    throw InputError("cannot use CUDA: this PyTorch was built without it");
  // Scripts take device LOCAL_RANK, so the ranks cannot be given the best-connected GPUs in its place.
  return session::bind_process(std::move(environment), has_cuda ? device : DeviceChoice::kCpu, cores_per_rank,
                               session::GpuChoice::kByLocalRank);
}

/// From any object with the `set` and `get` of PyTorch's stores. It must outlive the result.
collectives::KeyValueStore store_of(nb::handle store) {
  return {.set =
              [store](const std::string& key, const std::string& value) {
                const nb::gil_scoped_acquire gil;
                store.attr("set")(key, value);
              },
          .get =
              [store](const std::string& key) {
                const nb::gil_scoped_acquire gil;
                return nb::cast<std::string>(store.attr("get")(key).attr("decode")());
              }};
}

}  // namespace

Process& Process::start(const ContextOptions& options, bool has_cuda) { return *new Process(options, has_cuda); }

Process::Process(const ContextOptions& options, bool has_cuda)
    : options_(options), bound_(bind_for_python(options.device, options.cores_per_rank, has_cuda)) {
  options_.on_exit = [this](int status) { exit_now(status_ != 0 ? status_.load() : status); };
  if (options.timeout.count() > 0) storage::set_storage_timeout(options.timeout);
}

Device Process::open_device(bool on_cpu) const {
  const std::optional<int> node = bound_.chosen.placement.numa_node;
  const auto gpu = session::decide_device(on_cpu ? DeviceChoice::kCpu : bound_.device, bound_.host, bound_.chosen).gpu;
  return gpu ? Device::cuda(gpu->to_string(), node) : Device::cpu(node);
}

void Process::join(const std::optional<collectives::KeyValueStore>& store) {
  session_.emplace(options_, detail::Embedding{bound_, store, read_stack});
  pid_ = getpid();
  on_exit(leave, this);  // Python's own handlers are not told the status.
}

Context& Process::context() const {
  if (!session_) throw Error("the ranks have not met");
  return session_->context();
}

void Process::note_failure(const std::string& cause) {
  if (!session_ || !failure_.empty()) return;
  failure_ = cause;
  detail::Rank::of(context()).failure_at_close = cause;  // So that no checkpoint is removed.
}

void Process::leave(int status, void* process) {
  auto& self = *static_cast<Process*>(process);
  if (getpid() != self.pid_ || !self.session_ || (self.context().world_size() == 1 && !self.failure_.empty())) return;
  self.status_ = status;
  if (status != 0 && self.context().world_size() > 1)
    self.note_failure(fmt::format("it has exited with status {}", status));
  try {
    if (!self.failure_.empty()) self.session_->fail(std::make_exception_ptr(Error(self.failure_)));
    self.session_->close();
  } catch (const JobFailed& failure) {
    if (status == 0) exit_now(failure.status());
  }
}

void add_process(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<Process>(module, "Process")
      .def_static(
          "start",
          [](const std::string& device, double timeout, int cores_per_rank, const std::string& rings,
             const std::filesystem::path& fabric, bool has_cuda) -> Process& {
            attach_to_interpreter();
            return Process::start({.device = session::parse_device_choice(device),
                                   .timeout = base::Seconds(timeout),
                                   .cores_per_rank = cores_per_rank,
                                   .rings = base::parse_ring_mode(rings),
                                   .fabric = fabric},
                                  has_cuda);
          },
          nb::rv_policy::reference)
      .def_prop_ro("rank", [](const Process& self) { return self.bound().environment.rank; })
      .def_prop_ro("world_size", [](const Process& self) { return self.bound().environment.world_size; })
      .def_prop_ro("launcher", [](const Process& self) { return self.bound().environment.launcher; })
      .def_prop_ro(
          "cores",
          [](const Process& self) { return self.bound().host.machine.count_cores(self.bound().chosen.placement.cpus); })
      .def_prop_ro("warnings", [](const Process& self) { return self.bound().chosen.placement.warnings; })
      .def_prop_ro("has_joined", &Process::has_joined)
      .def("open_gpu",
           [](const Process& self) -> std::optional<int> {
             const Device device = self.open_device(false);
             return device.is_cuda() ? std::optional(device::backend_of(device)->ordinal()) : std::nullopt;
           })
      .def(
          "join",
          [](Process& self, nb::handle store) {
            const auto shared = store.is_none() ? std::nullopt : std::optional(store_of(store));
            const GilRelease release;
            self.join(shared);
          },
          "store"_a.none())
      .def(
          "all_agree",
          [](const Process& self, bool own) {
            const auto all = detail::Rank::of(self.context()).control.exchange("choosing a loader", own);
            return std::ranges::all_of(all, [](const nlohmann::json& theirs) { return theirs.get<bool>(); });
          },
          WithoutGil())
      .def("note_failure", &Process::note_failure);
  module.def("detach_from_interpreter", detach_from_interpreter);
  module.attr("default_timeout") = ContextOptions().timeout.count();
}

}  // namespace ringside::python
