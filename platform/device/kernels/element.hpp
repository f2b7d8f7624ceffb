#pragma once

#include <cstddef>

#include "platform/base/number_formats.hpp"

namespace ringside::kernels {

struct Extent {
  std::size_t rows;
  std::size_t columns;
};

}  // namespace ringside::kernels
