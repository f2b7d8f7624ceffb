#include "python/native/loader.hpp"

#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <future>
#include <thread>

#include "pipeline/builtin_dataset.hpp"
#include "platform/base/data_types.hpp"
#include "platform/base/json.hpp"
#include "platform/storage/arrow_library.hpp"
#include "python/native/bindings.hpp"
#include "python/native/interpreter.hpp"
#include "runtime/train/facts.hpp"

namespace ringside::python {
namespace {

using namespace std::chrono_literals;

constexpr int kStateVersion = 1;

/// Runs work that may hang in a read on a thread that nothing has to wait for.
template <class Work>
auto detached(Work work) {
  std::packaged_task<decltype(work())()> task(std::move(work));
  auto result = task.get_future();
  std::thread(std::move(task)).detach();
  return result;
}

/// A large tensor is fresh from the kernel, and faulting it in by small pages would cost as much as filling it.
void ask_for_huge_pages(std::uintptr_t start, std::size_t bytes) {
  constexpr std::size_t kHugePage = std::size_t{2} << 20U;
  const std::uintptr_t first = (start + kHugePage - 1) / kHugePage * kHugePage;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  if (first + kHugePage <= start + bytes) madvise(reinterpret_cast<void*>(first), start + bytes - first, MADV_HUGEPAGE);
}

nb::list all_decoded(std::span<const std::string> texts) {
  nb::list list;
  for (const std::string& text : texts) list.append(decoded(text));
  return list;
}

void add_loader_options(nb::module_& module) {
  nb::class_<DatasetOptions>(module, "DatasetOptions")
      .def(nb::init())
      .def_rw("transform", &DatasetOptions::transform)
      .def_rw("sequence_length", &DatasetOptions::sequence_length)
      .def_rw("vocabulary", &DatasetOptions::vocabulary)
      .def_rw("token_bytes", &DatasetOptions::token_bytes)
      .def_rw("apply_exif", &DatasetOptions::apply_exif)
      .def_rw("format", &DatasetOptions::format)
      .def_rw("input", &DatasetOptions::input)
      .def_rw("target", &DatasetOptions::target)
      .def_rw("validation_data", &DatasetOptions::validation_data)
      .def_rw("float_targets", &DatasetOptions::float_targets)
      .def_rw("extra_inputs", &DatasetOptions::extra_inputs)
      .def_rw("pad_to", &DatasetOptions::pad_to)
      .def_rw("class_names", &DatasetOptions::class_names);
  nb::class_<LoaderOptions>(module, "LoaderOptions")
      .def(nb::init())
      .def("set_shard",
           [](LoaderOptions& self, int rank, int world_size) {
             self.shard = {rank, world_size};
           })
      .def_rw("global_batch", &LoaderOptions::global_batch)
      .def_rw("seed", &LoaderOptions::seed)
      .def_rw("shuffle", &LoaderOptions::shuffle)
      .def_rw("workers", &LoaderOptions::workers)
      .def_rw("depth", &LoaderOptions::depth)
      .def_rw("shuffle_block", &LoaderOptions::shuffle_block)
      .def_rw("shuffle_window", &LoaderOptions::shuffle_window)
      .def_rw("max_skipped", &LoaderOptions::max_skipped)
      .def_rw("drop_last", &LoaderOptions::drop_last);
}

}  // namespace

PythonLoader::Parts::Parts(Device opened, std::shared_ptr<const Dataset> data, const LoaderOptions& options)
    : device(std::move(opened)),
      dataset(std::move(data)),
      loader(device, dataset, options),
      record(train::data_record({.dataset = dataset.get(),
                                 .transformed_shape = loader.spec().input.shape,
                                 .options = options,
                                 .dataset_size = dataset->size(),
                                 .fingerprint = dataset->fingerprint()})) {
  // MPI and NCCL may start next. They call setenv, which could crash a worker that is decoding an image.
  loader.fill();
}

PythonLoader::PythonLoader(const Process& process, bool on_cpu, const std::filesystem::path& path,
                           const DatasetOptions& data, const LoaderOptions& options, bool test_set)
    : pid_(getpid()) {
  auto opening = detached([=, &process] {
    std::shared_ptr<const Dataset> dataset = test_set ? open_test_dataset(path, data) : open_dataset(path, data);
    if (!dataset) throw InputError(fmt::format("no test set lies beside {}", path.string()));
    return std::make_unique<Parts>(process.open_device(on_cpu), std::move(dataset), options);
  });
  while (opening.wait_for(50ms) != std::future_status::ready) run_signal_handlers();
  parts_ = opening.get();
}

PythonLoader::~PythonLoader() {
  Parts* parts = parts_.release();
  if (getpid() != pid_) return;
  std::optional<nb::gil_scoped_release> released;  // Arrow takes the lock to free a type that Python has registered.
  if (PyGILState_Check() != 0) released.emplace();
  detached([parts] { delete parts; }).wait_for(2s);
}

Loader& PythonLoader::loader() const {
  if (getpid() != pid_) throw Error("a Loader cannot be used in a process that was forked after it was made");
  return parts_->loader;
}

const Batch& PythonLoader::next(const std::vector<std::uintptr_t>& addresses) {
  std::vector<void*> fields;
  fields.reserve(addresses.size());
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  for (const std::uintptr_t address : addresses) fields.push_back(reinterpret_cast<void*>(address));
  if (!device().is_cuda()) ask_for_huge_pages(addresses.at(0), loader().next_size() * loader().spec().input.bytes());
  latest_ = &loader().next({fields, run_signal_handlers});
  if (!device().is_cuda()) device().compute().synchronize();
  return *latest_;
}

std::string PythonLoader::state() const {
  nlohmann::json state = parts_->record;
  state.update({{"version", kStateVersion}, {"position", loader().position()}});
  return state.dump();
}

void PythonLoader::load_state(const std::string& text) try {
  const nlohmann::json state = base::parse_json(text);
  if (state.at("version") != kStateVersion)
    throw InputError(
        fmt::format("the loader's state is of version {}, from a later Ringside", state["version"].dump()));
  if (!state.at("position").is_number_unsigned()) throw InputError("the position in the loader's state is not a count");
  train::require_same_data("the loader's state", parts_->record, state);
  loader().seek(state["position"]);
} catch (const nlohmann::json::exception& error) {
  throw InputError(fmt::format("this is not what Loader.state_dict gave: {}", error.what()));
}

void add_loader(nb::module_& module) {
  add_loader_options(module);
  module.def("take_arrow_from", [](const std::filesystem::path& folder) { storage::take_arrow_from(folder); });
  nb::class_<PythonLoader>(module, "Loader")
      .def(nb::init<const Process&, bool, const std::filesystem::path&, const DatasetOptions&, const LoaderOptions&,
                    bool>(),
           WithoutGil())
      .def_prop_ro("fields",
                   [](const PythonLoader& self) {
                     std::vector<std::tuple<std::string, std::string, std::vector<std::size_t>>> fields;
                     for (const auto& [name, tensor] : self.loader().spec().fields())
                       fields.emplace_back(name, base::names_of(tensor.type).numpy, tensor.shape);
                     return fields;
                   })
      .def_prop_ro("channels_last", [](const PythonLoader& self) { return self.loader().spec().channels_last; })
      .def_prop_ro("classes", [](const PythonLoader& self) { return self.loader().spec().classes; })
      .def_prop_ro("class_names",
                   [](const PythonLoader& self) {
                     return all_decoded(pipeline::as_builtin(self.dataset())->origin.class_names);
                   })
      .def_prop_ro("samples", [](const PythonLoader& self) { return self.dataset().size(); })
      .def_prop_ro("batches_per_epoch", [](const PythonLoader& self) { return self.loader().batches_per_epoch(); })
      .def_prop_ro("position", [](const PythonLoader& self) { return self.loader().position(); })
      .def_prop_ro("latest_size",
                   [](const PythonLoader& self) {
                     return self.latest() != nullptr ? std::optional(self.latest()->size) : std::nullopt;
                   })
      .def_prop_ro("next_size", [](const PythonLoader& self) { return self.loader().next_size(); })
      .def_prop_ro("stream",
                   [](const PythonLoader& self) {
                     return reinterpret_cast<std::uintptr_t>(self.device().compute().native_handle());
                   })
      .def("warnings_from",
           [](const PythonLoader& self, std::size_t first) {
             return all_decoded(std::span(self.loader().warnings()).subspan(first));
           })
      .def(
          "next",
          [](PythonLoader& self, const std::vector<std::uintptr_t>& addresses) {
            const Batch& batch = self.next(addresses);
            return std::tuple(batch.global_size, batch.epoch,
                              std::vector(batch.replaced.begin(), batch.replaced.end()));
          },
          WithoutGil())
      .def(
          "seek", [](PythonLoader& self, std::uint64_t position) { self.loader().seek(position); }, WithoutGil())
      .def("state", &PythonLoader::state)
      .def("load_state", &PythonLoader::load_state, WithoutGil());
}

}  // namespace ringside::python
