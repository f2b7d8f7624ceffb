#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

namespace ringside::device {

/// Recycles a stream's events, so that recording allocates nothing. An event is reused only when no handle is left.
template <class Backend>
class EventPool {
 public:
  explicit EventPool(std::function<std::shared_ptr<Backend>()> make) : make_(std::move(make)) { grow(); }

  std::shared_ptr<Backend> take() {
    for (std::size_t tried = 0; tried < events_.size(); ++tried) {
      next_ = (next_ + 1) % events_.size();
      if (events_[next_].use_count() == 1) return events_[next_];
    }
    next_ = events_.size();
    grow();
    return events_[next_];
  }

 private:
  void grow() {
    constexpr std::size_t kFirstSize = 128;
    const std::size_t size = events_.empty() ? kFirstSize : 2 * events_.size();
    while (events_.size() < size) events_.push_back(make_());
  }

  std::function<std::shared_ptr<Backend>()> make_;
  std::vector<std::shared_ptr<Backend>> events_;
  std::size_t next_ = 0;
};

}  // namespace ringside::device
