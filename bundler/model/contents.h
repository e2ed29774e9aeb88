// A bundle as plain data. The order of ops, tables, rows and objects has no meaning: the writer
// sorts them, so that equal contents give equal bytes however they were put together.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "bundler/model/compression.h"
#include "loader/format/model/objects.h"
#include "loader/format/model/project_id.h"
#include "loader/format/model/provenance.h"
#include "loader/format/model/schema.h"
#include "loader/gpu/target.h"
#include "support/host/blob.h"

namespace bundler {

struct Kernel {
  std::string name;
  std::string object;  // empty, like `symbol`, for an external kernel
  std::string symbol;
  std::map<std::string, std::string> settings;
  std::vector<std::string> unit_objects;  // empty unless it is a unit; `object` is one of them

  std::span<const std::string> objects() const {
    if (!unit_objects.empty()) return unit_objects;
    return {&object, object.empty() ? 0U : 1U};
  }

  auto operator<=>(const Kernel&) const = default;
};

using kb::KeyCell;

struct Choice {
  std::vector<std::string> config;  // one for each configuration column
  std::vector<Kernel> kernels;

  bool operator==(const Choice&) const = default;
};

struct Row {
  std::vector<KeyCell> key;  // one for each key column; no two rows of a table have the same
  std::shared_ptr<const Choice> choice;  // thousands of rows make the same few
  uint32_t tuned_cu_count = 0;           // 0 if the row is for every count
  bool is_shared = false;  // it also serves CU counts that the bundle has no target for
  uint64_t rank = 0;       // where several rows fit one try, the lowest wins
};

struct Table {
  std::vector<Row> rows;
  std::optional<Kernel> default_kernel;
  bool default_is_shared = false;
};

struct Op {
  kb::Schema schema;
  std::map<kb::Target, Table> tables;
};

struct Object {
  std::string name;  // a relative path, with no "." or ".." in it
  kb::TargetId target;
  kb::Blob data;
  bool is_listed = false;  // it was asked for by name, so it stays when the rows that use it go
  bool is_member = false;  // it is no GPU code, but goes with that of its target
};

struct Contents {
  kb::ProjectId project;
  Compression compression = Compression::balanced;
  Reading reading = Reading::any;  // not stored
  uint32_t format_version = 2;     // the newest that may be written
  std::set<kb::Target> targets;    // what the tables are for; a bundle of bare objects has none
  std::map<std::string, Op> ops;
  std::vector<Object> objects;  // and members; no two have the same name and target
  std::set<kb::Variant> variants;
  kb::Provenance provenance;
};

// All that a lookup gives, as one line.
std::string describe_kernel(const Kernel& kernel);
std::string describe_choice(const kb::Schema& schema, const kb::Target& target, const Row& row);

// Throws unless `name` can be stored, and written below a folder without leaving it.
void check_object_name(std::string_view name, const std::string& place);

}  // namespace bundler
