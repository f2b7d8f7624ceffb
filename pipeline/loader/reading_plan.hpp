#pragma once

// What a loader fetches and decodes ahead of its workers, and how far ahead.

#include <list>
#include <string>
#include <vector>

#include "pipeline/loader/read_ahead.hpp"
#include "pipeline/loader/sampler.hpp"

namespace ringside::pipeline {

/// The data and the sampler must outlive the result. The options have their depth filled in.
std::list<ReadAhead> start_reading_ahead(const Dataset& data, const Sampler& sampler, const LoaderOptions& options,
                                         int local_ranks);

/// For data in blocks: whether batches will be poorly mixed, or the cache is too small, and what to raise.
std::vector<std::string> warnings_on_order(const Dataset& data, const Sampler& sampler, const LoaderOptions& options,
                                           int local_ranks);

}  // namespace ringside::pipeline
