#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "loader/format/v1/frame_reader.h"
#include "loader/format/v1/index.h"
#include "loader/format/v1/object_directory.h"
#include "loader/format/v1/table.h"
#include "support/mapped_file.h"

namespace kb {

// An op's rules, and its tables: one for each target, and one with a CU count of 0 for the other
// counts of each arch. A table that would be empty is left out.
class OpEntry {
 public:
  OpEntry(const Index& index, const Grid::Row& op);

  std::string_view name() const { return name_; }
  const Schema& schema() const { return schema_; }
  const std::vector<Target>& targets() const { return targets_; }
  Table table(size_t position) const { return {*index_, schema_, tables_[position]}; }

 private:
  const Index* index_;
  std::string_view name_;
  Schema schema_;
  Grid tables_;
  std::vector<Target> targets_;
};

// One .kbundle, read in place. Opening reads the header and the root grid. Thread-safe.
class BundleFile {
 public:
  explicit BundleFile(const std::string& path);
  BundleFile(std::string name, Bytes bytes);
  BundleFile(const BundleFile&) = delete;
  BundleFile& operator=(const BundleFile&) = delete;

  const std::string& path() const { return index_.name(); }
  const layout::Header& header() const { return header_; }
  std::string_view project() const { return root_[0].text(layout::Root::name); }
  uint64_t compression() const { return root_[0][layout::Root::compression]; }

  // What the tables were built for. A bundle of bare objects has none.
  std::vector<Target> targets() const;
  std::vector<std::string_view> op_names() const;
  std::optional<OpEntry> find_op(std::string_view name) const;

  const ObjectDirectory& objects() const { return objects_; }
  const FrameReader& frames() const { return frames_; }

 private:
  BundleFile(const std::string& path, std::unique_ptr<MappedFile> mapping);

  std::unique_ptr<MappedFile> mapping_;
  layout::Header header_;
  Index index_;
  Grid root_;
  ObjectDirectory objects_;
  FrameReader frames_;

  friend void verify(const BundleFile& file);
};

// Checks every byte, decodes every object, and checks that every row can be read and served.
void verify(const BundleFile& file);

}  // namespace kb
