#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <ringside/tensor.hpp>

namespace ringside::storage {

/// What comes before the tensors' bytes, which follow it in this order with no gaps. Names must differ.
std::string safetensors_header(const std::vector<NamedTensor>& tensors);

/// The tensors of a whole file, pointing into it. Throws an `InputError` if it is not sound.
std::vector<NamedTensor> read_safetensors(std::string_view file);

/// "F32 [512, 784]".
std::string describe(const TensorSpec& spec);

}  // namespace ringside::storage
