#pragma once

#include <ATen/autocast_mode.h>

#include <utility>

namespace ringside::torch {

/// Runs this thread's operations in bfloat16 where LibTorch thinks that safe, as Python's `torch.autocast` does.
class Autocast {
 public:
  explicit Autocast(at::Device device) : device_(device.type()), before_(exchange({true, at::kBFloat16})) {
    at::autocast::increment_nesting();
  }
  Autocast(const Autocast&) = delete;
  Autocast& operator=(const Autocast&) = delete;
  ~Autocast() {
    if (at::autocast::decrement_nesting() == 0) at::autocast::clear_cache();
    exchange(before_);
  }

 private:
  using State = std::pair<bool, at::ScalarType>;

  State exchange(State next) const {  // NOLINT(*-nodiscard)
    namespace cast = at::autocast;
    const State before{cast::is_autocast_enabled(device_), cast::get_autocast_dtype(device_)};
    cast::set_autocast_enabled(device_, next.first);
    cast::set_autocast_dtype(device_, next.second);
    return before;
  }

  at::DeviceType device_;
  State before_;
};

}  // namespace ringside::torch
