#include "collectives/host/segment.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cstring>

#include <ringside/error.hpp>

#include "platform/base/json.hpp"

namespace ringside::collectives {
namespace {

Buffer map_shared(const base::Descriptor& file, std::size_t bytes) {
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  base::check_call(start != MAP_FAILED, "mmap");
  madvise(start, bytes, MADV_HUGEPAGE);  // Only a hint.
  return {std::shared_ptr<void>(start, [bytes](void* pages) { munmap(pages, bytes); }), bytes};
}

}  // namespace

Segment::Segment(std::size_t bytes) : file_(memfd_create("ringside", MFD_CLOEXEC)) {
  base::check_call(file_.valid(), "memfd_create");
  base::check_call(fchmod(file_.get(), S_IRUSR | S_IWUSR) == 0, "fchmod");
  base::check_call(ftruncate(file_.get(), static_cast<off_t>(bytes)) == 0, "ftruncate");
  memory_ = map_shared(file_, bytes);
  std::memset(memory_.data(), 0, bytes);  // Pages land on the node of whoever touches them first.
}

nlohmann::json Segment::address() const {
  struct stat status {};
  base::check_call(fstat(file_.get(), &status) == 0, "fstat");
  return {{"path", fmt::format("/proc/{}/fd/{}", getpid(), file_.get())},
          {"device", status.st_dev},
          {"inode", status.st_ino},
          {"bytes", status.st_size}};
}

Buffer Segment::attach(const nlohmann::json& address) {
  const std::string path = address.at("path");
  struct stat status {};
  base::check_call(stat(path.c_str(), &status) == 0, path.c_str());
  // In another PID namespace, that path leads to some other process's file.
  if (address.at("device") != status.st_dev || address.at("inode") != status.st_ino ||
      address.at("bytes") != status.st_size) {
    throw Error("the ranks are in separate PID namespaces");
  }
  const base::Descriptor file(open(path.c_str(), O_RDWR | O_CLOEXEC));
  base::check_call(file.valid(), path.c_str());
  return map_shared(file, address.at("bytes"));
}

}  // namespace ringside::collectives
