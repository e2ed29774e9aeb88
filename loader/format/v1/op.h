#pragma once

#include <memory>

#include "loader/format/model/table.h"
#include "loader/format/v1/index.h"

namespace kb::v1 {

// `op` is a row of the grid of ops.
std::unique_ptr<OpEntry> open_op(const Index& index, const Grid::Row& op);

}  // namespace kb::v1
