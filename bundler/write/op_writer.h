#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "bundler/model/contents.h"
#include "bundler/write/index_writer.h"

namespace bundler {

// Adds the ops' rules and tables to the index, and returns the offset of the grid of ops.
uint64_t write_ops(const std::map<std::string, Op>& ops, IndexWriter& index);

}  // namespace bundler
