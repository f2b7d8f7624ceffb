#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "platform/topology/fabric/fabric.hpp"

namespace ringside::topology {

/// Collects a fabric as a reader finds it, and refuses faults with their file and line.
class FabricBuilder {
  struct Origin {
    int file = 0;
    int line = 0;
  };

 public:
  /// Collects one hierarchy: the switches, or the domains. Groups go by their indices.
  class Groups {
   public:
    Groups(FabricBuilder& builder, const char* noun) : builder_(builder), noun_(noun) {}

    /// Refuses a name that has been defined before.
    int define(const std::string& name, int line);
    /// Refers to one that must be defined somewhere, unless the format lets a reference `imply` it.
    int mention(const std::string& name, int line, bool imply = false);
    void add_child(int parent, int child);
    void add_host(int group, int host, int line);
    /// Puts a host below a chain of groups, given from the top down, with empty names for tiers that it lacks. A name
    /// that recurs on another tier, or below another parent, is another group.
    void add_path(int host, const std::vector<std::string>& path, int line);
    [[nodiscard]] bool empty() const { return entries_.empty(); }

   private:
    friend class FabricBuilder;

    struct Entry {
      Origin origin{};
      bool defined = false;
      bool implied = false;
      /// For `add_path`: the distance from the end of the path, and the group above.
      std::size_t tier = 0;
      int parent = -1;
    };

    int group_in_path(const std::string& name, std::size_t tier, int parent, int line);
    void set_level(int group, std::vector<int>& trail);
    Hierarchy finish();

    FabricBuilder& builder_;
    const char* noun_;
    Hierarchy hierarchy_;
    std::vector<Entry> entries_;
    std::unordered_map<std::string, int> by_name_;
  };

  explicit FabricBuilder(const std::string& file) : files_{file} {}
  FabricBuilder(const FabricBuilder&) = delete;
  FabricBuilder& operator=(const FabricBuilder&) = delete;
  ~FabricBuilder() = default;

  /// Later lines are in this file. Returns the one that they were in.
  std::string enter(const std::string& file);
  /// Throws an `InputError` that names the current file and this line.
  template <class... Values>
  [[noreturn]] void refuse(int line, fmt::format_string<Values...> cause, Values&&... values) const {
    refuse_at({file_, line}, fmt::format(cause, std::forward<Values>(values)...));
  }
  void warn(int line, const std::string& warning);

  /// `new_host` refuses a name that has come before.
  int host(const std::string& name, int line);
  int new_host(const std::string& name, int line);
  /// `hosts` adds the hosts of a host list. `expand` only spells out the names in such a list.
  std::vector<int> hosts(std::string_view list, int line);
  std::vector<std::string> expand(std::string_view list, int line);
  [[nodiscard]] bool has_host(const std::string& name) const { return hosts_.contains(name); }
  /// Does nothing if there is no such host or no reason.
  void mark_unavailable(const std::string& name, const std::string& reason);
  void set_block_sizes(const std::vector<std::string>& sizes, int line);
  Groups& switches() { return switches_; }
  Groups& domains() { return domains_; }

  Fabric finish();

 private:
  [[nodiscard]] std::string describe(Origin origin) const;
  [[noreturn]] void refuse_at(Origin origin, const std::string& cause) const;
  void check_name(const std::string& name, int line) const;

  std::vector<std::string> files_;
  int file_ = 0;
  Fabric fabric_;
  std::unordered_map<std::string, int> hosts_;
  std::vector<Origin> host_origins_;
  std::vector<int> domain_of_;
  std::size_t expanded_ = 0;
  Groups switches_{*this, "switch"};
  Groups domains_{*this, "block"};
};

}  // namespace ringside::topology
