#pragma once

#include <optional>
#include <string>

#include "pipeline/loader/sampler.hpp"

namespace ringside::pipeline {

/// For a shuffle in lanes: if the data is so sorted that a rank's batches will be poorly mixed, what to raise.
std::optional<std::string> warning_on_mixing(const Sampler& sampler, const LoaderOptions& options, std::size_t classes);

}  // namespace ringside::pipeline
