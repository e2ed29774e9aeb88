#include "loader/format/v1/reader.h"

#include "loader/format/model/limits.h"
#include "loader/format/v1/frame_reader.h"
#include "loader/format/v1/object_directory.h"
#include "loader/format/v1/op.h"
#include "loader/format/v1/table.h"
#include "support/error.h"

namespace kb::v1 {
namespace {

using layout::Header;
using layout::Ops;
using layout::Root;

Header read_header(const std::string& name, Bytes bytes) {
  const auto damaged = [&](const std::string& cause) { return Error(KB_DAMAGED, name, cause); };
  const auto header = load<Header>(&bytes.front());
  if ((header.required_features & ~layout::has_members) != 0) {
    throw Error(KB_UNSUPPORTED_VERSION, name, "the bundle needs features that this loader lacks");
  }
  if (header.file_size != bytes.size()) {
    throw damaged("the bundle has " + std::to_string(bytes.size()) +
                  " bytes, but was written with " + std::to_string(header.file_size));
  }
  if (header.index_offset < sizeof(Header) || header.index_offset > bytes.size() ||
      header.index_size > bytes.size() ||
      header.index_size + layout::page_count(header.index_size) * sizeof(uint64_t) !=
          bytes.size() - header.index_offset) {
    throw damaged("the bundle is damaged: its index does not fit it");
  }
  return header;
}

ProjectId read_project_id(const Index& index, const Grid& root) {
  using layout::RootProject;
  const Grid::Row row = root[0];
  const std::string_view label = row.text(Root::name);
  if (root.column_count() < RootProject::count) return ProjectId::from_label(label);

  constexpr const char* mismatch = "its project's fields do not agree with its name";
  ProjectId id = {.shard = row.at_most(RootProject::shard, UINT32_MAX),
                  .shard_count = row.at_most(RootProject::shard_count, UINT32_MAX)};
  uint64_t total = 0;
  for (const Grid::Row name : row.grid(RootProject::names, layout::Texts::count)) {
    const auto [stored, is_new] = id.names.emplace(name.text(layout::Texts::text));
    total += stored->size();
    if (!is_new || total > label.size()) index.damaged(mismatch);
  }
  if (id.shard == 0 || id.shard > id.shard_count || id.label() != label) index.damaged(mismatch);
  return id;
}

Provenance read_provenance(const Index& index, const Grid& root) {
  using layout::RootProvenance;
  using layout::Settings;
  Provenance provenance;
  if (root.column_count() < RootProvenance::count) return provenance;
  const Grid rows = root[0].grid(RootProvenance::provenance, Settings::count);
  if (rows.size() > layout::max_provenance_rows) index.damaged("its provenance is too long");
  for (const Grid::Row row : rows) {
    const std::string_view name = row.text(Settings::name);
    const std::string_view value = row.text(Settings::value);
    if (std::max(name.size(), value.size()) > max_name_size)
      index.damaged("its provenance is too long");
    provenance.emplace(name, value);
  }
  return provenance;
}

class GridReader final : public Reader {
 public:
  GridReader(const std::string& name, Bytes bytes)
      : header_(read_header(name, bytes)),
        index_(name, bytes.substr(header_.index_offset, header_.index_size)),
        root_(index_, header_.root,
              has_codecs()    ? +layout::RootModels::count
              : has_members() ? +layout::RootMembers::count
                              : +Root::count),
        objects_(index_, root_[0], Root::objects),
        frames_(index_, root_[0], has_codecs(),
                bytes.substr(0, header_.index_offset).substr(sizeof(Header)),
                header_.frames_checksum) {
    if (has_members()) members_.emplace(index_, root_[0], layout::RootMembers::members);
  }

  std::string_view project() const override { return root_[0].text(Root::name); }
  ProjectId project_id() const override { return read_project_id(index_, root_); }
  Provenance provenance() const override { return read_provenance(index_, root_); }
  uint64_t compression() const override { return root_[0][Root::compression]; }
  uint64_t index_bytes() const override { return header_.file_size - header_.index_offset; }

  std::vector<Target> targets() const override {
    std::vector<Target> targets;
    for (const Grid::Row row : root_[0].grid(Root::targets, layout::Targets::count)) {
      targets.push_back(read_target(row));
    }
    return targets;
  }

  std::vector<std::string_view> op_names() const override {
    std::vector<std::string_view> names;
    for (const Grid::Row op : root_[0].grid(Root::ops, Ops::count)) {
      names.push_back(op.text(Ops::name));
    }
    return names;
  }

  std::unique_ptr<OpEntry> find_op(std::string_view name) const override {
    const Grid ops = root_[0].grid(Root::ops, Ops::count);
    const uint64_t op =
        first_not(ops.size(), [&](uint64_t i) { return ops[i].text(Ops::name) < name; });
    if (op == ops.size() || ops[op].text(Ops::name) != name) return nullptr;
    return open_op(index_, ops[op]);
  }

  const ObjectDirectory& objects() const override { return objects_; }
  const ObjectDirectory* members() const override { return members_ ? &*members_ : nullptr; }
  const FrameReader& frames() const override { return frames_; }
  void verify_index() const override { index_.read(0, index_.size()); }

 private:
  bool has_codecs() const { return header_.version == layout::version_with_codecs; }
  bool has_members() const { return (header_.required_features & layout::has_members) != 0; }

  Header header_;
  Index index_;
  Grid root_;
  GridDirectory objects_;
  std::optional<GridDirectory> members_;
  ChainReader frames_;
};

}  // namespace

std::unique_ptr<Reader> open_reader(const std::string& name, Bytes bytes) {
  return std::make_unique<GridReader>(name, bytes);
}

}  // namespace kb::v1
