#pragma once

#include "pipeline/tables/table_request.hpp"

namespace ringside::pipeline {

std::shared_ptr<BuiltinDataset> open_table(const Paths& files, const TableRequest& request);

}  // namespace ringside::pipeline
