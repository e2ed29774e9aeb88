#include "loader/format/bundle_file.h"

#include "support/checksum.h"
#include "support/error.h"

namespace kb {
namespace {

using layout::Header;
using layout::Ops;
using layout::Root;

Header read_header(const std::string& name, Bytes bytes) {
  const auto damaged = [&](const std::string& cause) { return Error(KB_DAMAGED, name, cause); };
  if (!bytes.starts_with(Bytes(layout::magic.data(), layout::magic.size()))) {
    throw damaged(bytes.empty() ? "not a bundle: it is empty" : "not a bundle");
  }
  if (bytes.size() < sizeof(Header)) throw damaged("the bundle is cut short within its header");

  // Every version keeps this checksum in place, so that damage is not taken for a newer format.
  const auto header = layout::load<Header>(&bytes.front());
  if (checksum(bytes.substr(0, offsetof(Header, header_checksum))) != header.header_checksum) {
    throw damaged("the bundle is damaged: its header fails its checksum");
  }
  if (header.version != layout::version) {
    throw Error(KB_UNSUPPORTED_VERSION, name,
                "the bundle has format version " + std::to_string(header.version) +
                    ", and this loader reads version " + std::to_string(layout::version));
  }
  if (header.required_features != 0) {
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

}  // namespace

OpEntry::OpEntry(const Index& index, const Grid::Row& op)
    : index_(&index),
      name_(op.text(Ops::name)),
      schema_(read_schema(index, op)),
      tables_(op.grid(Ops::tables, layout::Tables::count)) {
  if (tables_.size() > layout::max_tables) index.damaged("an op has too many tables");
  for (const Grid::Row table : tables_) {
    Target target = read_target(table);
    if (!targets_.empty() && target <= targets_.back()) index.damaged("tables are out of order");
    targets_.push_back(std::move(target));
  }
}

BundleFile::BundleFile(const std::string& path)
    : BundleFile(path, std::make_unique<MappedFile>(path)) {}

BundleFile::BundleFile(const std::string& path, std::unique_ptr<MappedFile> mapping)
    : BundleFile(path, mapping->bytes()) {
  mapping_ = std::move(mapping);
}

BundleFile::BundleFile(std::string name, Bytes bytes)
    : header_(read_header(name, bytes)),
      index_(std::move(name), bytes.substr(header_.index_offset, header_.index_size)),
      root_(index_, header_.root, Root::count),
      objects_(index_, root_[0]),
      frames_(index_, root_[0], bytes.substr(0, header_.index_offset).substr(sizeof(Header))) {}

std::vector<Target> BundleFile::targets() const {
  std::vector<Target> targets;
  for (const Grid::Row row : root_[0].grid(Root::targets, layout::Targets::count)) {
    targets.push_back(read_target(row));
  }
  return targets;
}

std::vector<std::string_view> BundleFile::op_names() const {
  std::vector<std::string_view> names;
  for (const Grid::Row op : root_[0].grid(Root::ops, Ops::count))
    names.push_back(op.text(Ops::name));
  return names;
}

std::optional<OpEntry> BundleFile::find_op(std::string_view name) const {
  const Grid ops = root_[0].grid(Root::ops, Ops::count);
  const uint64_t op =
      first_not(ops.size(), [&](uint64_t i) { return ops[i].text(Ops::name) < name; });
  if (op == ops.size() || ops[op].text(Ops::name) != name) return std::nullopt;
  return OpEntry(index_, ops[op]);
}

}  // namespace kb
