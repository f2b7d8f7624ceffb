#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "platform/base/clock.hpp"
#include "platform/base/descriptor.hpp"

namespace ringside::storage {

/// A folder of bounded size, which all of a user's processes on a host share. An entry takes its name once it is
/// whole, and carries checksums. Its only locks end with their process. Those used longest ago make way for new ones.
class Cache {
 public:
  /// Names an entry by what it is made from. An index outlasts other entries, since it costs far more to make again.
  static std::string key_for(std::string_view description, bool is_index = false);

  static constexpr base::Seconds kPatience{15};

  /// The right to make an entry.
  class Claim {
   public:
    Claim(const Cache& cache, std::string key, base::Descriptor draft)
        : cache_(cache), key_(std::move(key)), draft_(std::move(draft)) {}
    Claim(Claim&&) = default;
    ~Claim();

    /// It keeps nothing if there is no room.
    void commit(std::string_view bytes);

   private:
    const Cache& cache_;
    std::string key_;
    base::Descriptor draft_;
  };

  /// Where RINGSIDE_CACHE and RINGSIDE_CACHE_SIZE say.
  static Cache configured();
  /// Makes a folder for this user inside `parent`. Without a limit, it may take half of the free space, up to 100 GB.
  /// It never plans on more than nine tenths.
  Cache(const std::string& parent, std::optional<std::uint64_t> limit);

  [[nodiscard]] const std::string& folder() const { return path_; }
  /// It is 0 for a while after an entry could not be written, so that nothing is fetched only to be lost.
  [[nodiscard]] std::uint64_t limit() const { return base::now_seconds() < unusable_until_ ? 0 : limit_; }
  [[nodiscard]] bool can_hold(std::uint64_t bytes) const { return bytes <= limit() / 2; }

  /// Whether the entry is there. That counts as a use.
  [[nodiscard]] bool has(const std::string& key) const;
  /// Whether someone has begun to make it, even if they have died since.
  [[nodiscard]] bool has_draft(const std::string& key) const;
  /// Both fail if the entry is missing or damaged.
  [[nodiscard]] bool read(const std::string& key, std::uint64_t offset, std::span<char> bytes) const;
  [[nodiscard]] std::optional<std::string> read(const std::string& key) const;
  /// Empty if the entry is there, or if another thread or process is making it. One that has been at it for longer than
  /// `patience` may have been stopped, and loses its claim.
  [[nodiscard]] std::optional<Claim> claim(const std::string& key, base::Seconds patience = kPatience) const;

 private:
  [[nodiscard]] base::Descriptor open_folder() const;
  [[nodiscard]] bool is_called(const base::Descriptor& file, const std::string& name) const;
  [[nodiscard]] base::Descriptor open_entry(const std::string& name, int flags) const;
  /// Keeps nothing more for a while.
  void rest() const;
  [[nodiscard]] std::uint64_t recorded_usage(const base::Descriptor& ledger) const;
  bool make_room(std::uint64_t bytes, const base::Descriptor* draft) const;
  [[nodiscard]] std::uint64_t trim_to(std::uint64_t target) const;

  std::string path_;
  base::Descriptor folder_;
  std::uint64_t limit_ = 0;
  mutable std::atomic<double> unusable_until_ = 0;
};

}  // namespace ringside::storage
