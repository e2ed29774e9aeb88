#pragma once

#include <memory>

#include "loader/format/model/table.h"
#include "loader/format/v1/index.h"

namespace kb::v1 {

// `entry` is a row of an op's grid of tables.
std::unique_ptr<Table> open_table(const Index& index, const Schema& schema, const Grid::Row& entry);

// The target of an entry in a grid of targets or of tables.
Target read_target(const Grid::Row& entry);

}  // namespace kb::v1
