#pragma once

// Machines and fabrics refer to their GPUs, hosts and groups by index. These work on lists of such indices.

#include <algorithm>
#include <numeric>
#include <vector>

namespace ringside::topology {

/// The numbers from 0 to `count` - 1.
inline std::vector<int> indices_below(std::size_t count) {
  std::vector<int> indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  return indices;
}

/// Those of them that pass a test.
template <class Test>
std::vector<int> indices_where(std::size_t count, Test passes) {
  std::vector<int> indices = indices_below(count);
  std::erase_if(indices, [&](int index) { return !passes(index); });
  return indices;
}

inline void sort_unique(std::vector<int>& indices) {
  std::ranges::sort(indices);
  indices.erase(std::unique(indices.begin(), indices.end()), indices.end());
}

/// Numbers from 0, in sets that can be joined. A set goes by its lowest member.
class DisjointSets {
 public:
  explicit DisjointSets(std::size_t count) : parent_(indices_below(count)) {}

  int find(int member) {
    while (parent_[member] != member) member = parent_[member] = parent_[parent_[member]];
    return member;
  }

  void join(int a, int b) {
    a = find(a);
    b = find(b);
    parent_[std::max(a, b)] = std::min(a, b);
  }

 private:
  std::vector<int> parent_;
};

}  // namespace ringside::topology
