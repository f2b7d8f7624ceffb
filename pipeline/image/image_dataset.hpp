#pragma once

#include <memory>

#include "pipeline/file_set.hpp"
#include "pipeline/image/transform.hpp"

namespace ringside::pipeline {

/// Decodes and transforms image files.
std::shared_ptr<BuiltinDataset> decode_images(std::unique_ptr<const FileSet> files, const Transform& transform,
                                              bool apply_exif);

/// Transforms a data set's inputs, which must be images of bytes.
std::shared_ptr<BuiltinDataset> transform_arrays(std::shared_ptr<const Dataset> images, const Transform& transform);

}  // namespace ringside::pipeline
