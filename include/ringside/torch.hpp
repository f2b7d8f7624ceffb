#pragma once

// Data-parallel training of LibTorch modules. It is compiled in your build, against your LibTorch (2.4 or later):
// link `ringside::torch`. Use `DataParallel` to keep your own loop and optimizer, or `Model` to use a `Trainer`.

#include <ringside/ringside.hpp>
#include <ringside/torch/data_parallel.hpp>
#include <ringside/torch/model.hpp>
