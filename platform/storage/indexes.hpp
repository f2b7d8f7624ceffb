#pragma once

// What has to be read through to be known, such as where a shard's samples lie.

#include <functional>
#include <string>
#include <vector>

namespace ringside::storage {

/// The ranks that open the same data at the same time.
struct Team {
  int rank = 0;
  int size = 1;
  /// Gives every rank every rank's strings, in the order of the ranks. Collective.
  std::function<std::vector<std::string>(const std::vector<std::string>&)> gather{};
};

/// Gives `use` an index of each file, in order. `make` reads a file for it, on several threads, and returns at least
/// one byte. `kind` says all that the result depends on besides the file.
///
/// An object's index is kept in the cache, and one process on a host makes it. A team divides the objects among its
/// ranks, and the call is then collective.
void for_each_index(const std::vector<std::string>& paths, const std::string& kind, const Team& team,
                    const std::function<std::string(std::size_t file)>& make,
                    const std::function<void(std::size_t file, const std::string& index)>& use);

}  // namespace ringside::storage
