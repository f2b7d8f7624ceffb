#include "platform/storage/indexes.hpp"

#include "platform/base/parallel.hpp"
#include "platform/storage/path.hpp"
#include "platform/storage/remote/object.hpp"

namespace ringside::storage {
namespace {

constexpr std::size_t kIndexThreads = 4;

class KeptIndex {
 public:
  KeptIndex(const std::string& path, const std::string& kind) {
    if (is_remote(path)) key_ = Cache::key_for(kind + ' ' + object_.emplace(path).identity(), true);
  }

  /// Empty if another process is making it, unless this one is to wait for that.
  [[nodiscard]] std::string get(const std::function<std::string()>& make, bool waits) const {
    if (!object_) return make();
    const Cache& cache = object_->cache();
    for (const base::Backoff backoff; backoff.waited() < 2 * Cache::kPatience; backoff.pause()) {
      if (std::optional<std::string> index = cache.read(key_)) return std::move(*index);
      if (std::optional<Cache::Claim> claim = cache.claim(key_)) {
        std::string index = make();
        claim->commit(index);
        return index;
      }
      if (!waits) return "";
    }
    return make();
  }

  [[nodiscard]] const std::string& key() const { return key_; }

 private:
  std::optional<Object> object_;
  std::string key_;
};

}  // namespace

void for_each_index(const std::vector<std::string>& paths, const std::string& kind, const Team& team,
                    const std::function<std::string(std::size_t)>& make,
                    const std::function<void(std::size_t, const std::string&)>& use) {
  // Rounds bound both the messages and the time for which a rank waits for another.
  constexpr std::size_t kEachInARound = 16;
  const bool shares = team.size > 1 && std::ranges::all_of(paths, is_remote);
  const std::size_t ranks = shares ? team.size : 1;
  for (std::size_t first = 0; first < paths.size(); first += kEachInARound * ranks) {
    std::vector<KeptIndex> kept;
    for (std::size_t file = first; file < std::min(paths.size(), first + kEachInARound * ranks); ++file)
      kept.emplace_back(paths[file], kind);
    std::vector<std::string> indexes(kept.size());
    const auto fill = [&](std::size_t start, std::size_t stride, bool waits) {
      base::in_parallel(kept.size(), kIndexThreads, [&](std::size_t at) {
        if (at % stride == start && indexes[at].empty())
          indexes[at] = kept[at].get([&] { return make(first + at); }, waits);
      });
    };
    const std::size_t own = shares ? team.rank : 0;
    fill(own, ranks, false);
    fill(own, ranks, true);
    if (shares) {
      std::vector<std::string> offered;
      for (std::size_t at = own; at < kept.size(); at += ranks) offered.push_back(kept[at].key() + indexes[at]);
      for (const std::string& theirs : team.gather(offered)) {
        for (std::size_t at = 0; at < kept.size(); ++at) {
          if (!indexes[at].empty() || !theirs.starts_with(kept[at].key())) continue;
          indexes[at] = kept[at].get([&] { return theirs.substr(kept[at].key().size()); }, true);
        }
      }
      fill(0, 1, true);  // What a rank knows under another name, as behind another endpoint.
    }
    for (std::size_t at = 0; at < kept.size(); ++at) use(first + at, indexes[at]);
  }
}

}  // namespace ringside::storage
