#pragma once

#include <filesystem>
#include <memory>

#include <ringside/loader.hpp>

#include "platform/base/json.hpp"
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
  [[nodiscard]] const Dataset& dataset() const { return *parts_->dataset; }

 private:
  struct Parts {
    Parts(Device opened, std::shared_ptr<const Dataset> data, const LoaderOptions& options);

    Device device;
    std::shared_ptr<const Dataset> dataset;
    Loader loader;
    /// What a saved state must agree with.
    nlohmann::json record;
  };

  int pid_;
  std::unique_ptr<Parts> parts_;
  const Batch* latest_ = nullptr;
};

}  // namespace ringside::python
