#pragma once

#include <filesystem>
#include <memory>

#include <ringside/loader.hpp>

#include "python/native/process.hpp"

namespace ringside::python {

/// A loader with a device of its own, since it needs no session. No call here may hold the GIL.
class PythonLoader {
 public:
  PythonLoader(const Process& process, bool on_cpu, const std::filesystem::path& path, const DatasetOptions& data,
               const LoaderOptions& options, bool test_set);
  PythonLoader(const PythonLoader&) = delete;
  PythonLoader& operator=(const PythonLoader&) = delete;
  ~PythonLoader();

  /// Writes the next batch to these addresses. On the CPU it is there on return, and on a GPU once `stream` gets there.
  const Batch& next(const std::vector<std::uintptr_t>& addresses);
  /// The last batch, or null.
  [[nodiscard]] const Batch* latest() const { return latest_; }
  [[nodiscard]] std::string state() const;
  void load_state(const std::string& text);

  /// Throws in a child process, which has none of the loader's threads.
  [[nodiscard]] Loader& loader() const;
  [[nodiscard]] Device& device() const { return parts_->device; }
  [[nodiscard]] const Dataset& dataset() const { return *dataset_; }

 private:
  struct Parts {
    Parts(Device opened, std::shared_ptr<const Dataset> dataset, const LoaderOptions& options)
        : device(std::move(opened)), loader(device, std::move(dataset), options) {}

    Device device;
    Loader loader;
  };

  [[nodiscard]] nlohmann::json record() const;

  int pid_;
  LoaderOptions options_;
  std::shared_ptr<const Dataset> dataset_;
  std::unique_ptr<Parts> parts_;
  const Batch* latest_ = nullptr;
};

}  // namespace ringside::python
