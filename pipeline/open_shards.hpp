#pragma once

#include "pipeline/formats/formats.hpp"
#include "pipeline/image/transform.hpp"
#include "pipeline/joined_fields.hpp"
#include "platform/storage/indexes.hpp"

namespace ringside::pipeline {

/// The input of tar shards, with their label if they have one. Only images are transformed. A test set has the
/// `training` set's length of sequences.
std::shared_ptr<BuiltinDataset> open_shards(const Paths& files, const Transform& transform,
                                            const DatasetOptions& options, const SampleSpec* training,
                                            const storage::Team& team);

/// The other members that the options name: a target that is an array, and the extra inputs. It takes them off what
/// `origin`, which is the input's, has left out.
std::vector<FieldSource> open_shard_fields(const Paths& files, const Transform& transform,
                                           const DatasetOptions& options, Origin& origin, const storage::Team& team);

}  // namespace ringside::pipeline
