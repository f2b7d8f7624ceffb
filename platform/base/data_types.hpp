#pragma once

// How each `DataType` is spelt. Code that wraps a vendor maps types to its constants by name, never by position.

#include <algorithm>
#include <array>
#include <optional>
#include <string_view>

#include <ringside/data_type.hpp>

namespace ringside::base {

/// The names of one type. Some are stored in checkpoints, so none may change.
struct TypeNames {
  DataType type;
  /// NumPy's and PyTorch's. Messages use this one.
  const char* numpy;
  /// As options spell a floating-point type. Other types have NumPy's name here.
  const char* brief;
  const char* nccl_tests;
  const char* safetensors;
};

inline constexpr std::array kTypeNames{
    TypeNames{DataType::kUint8, "uint8", "uint8", "uint8", "U8"},
    TypeNames{DataType::kInt8, "int8", "int8", "int8", "I8"},
    TypeNames{DataType::kInt32, "int32", "int32", "int32", "I32"},
    TypeNames{DataType::kUint32, "uint32", "uint32", "uint32", "U32"},
    TypeNames{DataType::kInt64, "int64", "int64", "int64", "I64"},
    TypeNames{DataType::kUint64, "uint64", "uint64", "uint64", "U64"},
    TypeNames{DataType::kBfloat16, "bfloat16", "bf16", "bfloat16", "BF16"},
    TypeNames{DataType::kFloat16, "float16", "fp16", "half", "F16"},
    TypeNames{DataType::kFloat32, "float32", "fp32", "float", "F32"},
    TypeNames{DataType::kFloat64, "float64", "fp64", "double", "F64"},
};

inline const TypeNames& names_of(DataType type) {
  return *std::find_if(kTypeNames.begin(), kTypeNames.end(),
                       [&](const TypeNames& names) { return names.type == type; });
}

/// The type that has this name in one spelling, such as `&TypeNames::safetensors`.
inline std::optional<DataType> type_named(std::string_view name, const char* TypeNames::*spelling) {
  for (const TypeNames& names : kTypeNames) {
    if (name == names.*spelling) return names.type;
  }
  return std::nullopt;
}

}  // namespace ringside::base
