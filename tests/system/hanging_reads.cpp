// Preloaded, it makes every read of a file called hangs.* block for ever, as on a file server that has gone.

#include <sys/syscall.h>
#include <unistd.h>

#include <filesystem>
#include <string>

extern "C" ssize_t pread(int file, void* to, size_t count, off_t offset) {
  std::error_code unnamed;
  while (std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(file), unnamed).stem() == "hangs") pause();
  return syscall(SYS_pread64, file, to, count, offset);
}
