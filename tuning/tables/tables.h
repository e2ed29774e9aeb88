// All the rows of one op, for every target, merged from its files and typed.
#pragma once

#include <cstdint>
#include <filesystem>
#include <limits>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "loader/format/model/schema.h"
#include "loader/gpu/target.h"
#include "support/host/diagnostics.h"
#include "tuning/tables/rules.h"

namespace tuning {

struct TableFile {
  std::filesystem::path path;
  std::string name;    // for messages
  unsigned layer = 0;  // never below the file before; a row hides those of lower layers
};

// What a row chooses. Thousands of rows make the same few choices.
struct Choice {
  std::vector<std::string> config;  // one for each configuration column
  std::vector<std::string> kernels;
};

struct Row {
  kb::Target target;  // an empty arch, or a count of 0, stands for any
  uint32_t key = 0;
  uint32_t choice = 0;
  uint32_t file = 0;
  uint32_t line = 0;
  double time = std::numeric_limits<double>::infinity();
};

struct Tables {
  kb::Schema schema;
  std::vector<TableFile> files;
  std::set<std::string> columns;               // of all the files, in lower case
  std::vector<std::vector<kb::KeyCell>> keys;  // all distinct
  std::vector<Choice> choices;
  std::vector<Row> rows;           // in the order of the files and their lines
  size_t rows_read = 0;            // with those that were dropped
  bool lacks_key_columns = false;  // some file does, so its rows have blanks there

  std::string place(const Row& row) const {
    return files[row.file].name + ":" + std::to_string(row.line);
  }
};

struct ReadOptions {
  std::optional<std::set<kb::Target>> targets;  // a bad row that serves none of them stops nothing
  bool keep_going = false;                      // nor then does any bad row or file, unless strict
};

// Reports every file and row that cannot be read, and leaves it out.
Tables read_tables(std::vector<TableFile> files, const Rules& rules, const ReadOptions& options,
                   kb::Diagnostics& diagnostics);

}  // namespace tuning
