#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <ringside/tensor.hpp>

namespace ringside::storage {

/// What comes before the tensors' bytes, which follow it in this order with no gaps. Names must differ.
std::string safetensors_header(const std::vector<NamedTensor>& tensors, const std::string& producer = "");

/// Whether a file starts with a header that was made for this producer.
bool is_produced_by(std::string_view file, const std::string& producer);

/// The tensors of a whole file, pointing into it, with booleans as bytes. Throws an `InputError` if it is not sound.
std::vector<NamedTensor> read_safetensors(std::string_view file);

/// "F32 [512, 784]".
std::string describe(const TensorSpec& spec);

}  // namespace ringside::storage
