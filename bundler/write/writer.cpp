#include "bundler/write/writer.h"

#include <algorithm>
#include <numeric>

#include <fmt/core.h>

#include "bundler/write/index_writer.h"
#include "bundler/write/op_writer.h"
#include "loader/format/v1/layout.h"
#include "support/checksum.h"
#include "support/error.h"
#include "support/load.h"

namespace bundler {
namespace {

namespace layout = kb::layout;

// The positions of the objects, in the order of their names and targets. Members come last.
std::vector<size_t> sort_objects(const std::vector<Object>& objects) {
  if (objects.size() > kb::max_objects) {
    throw kb::Error(fmt::format("{} objects are more than a bundle's limit of {}", objects.size(),
                                kb::max_objects));
  }
  for (const Object& object : objects) {
    check_object_name(object.name, "");
    if (object.data.size > kb::max_object_size) {
      throw kb::Error(fmt::format("{} has {} bytes, and the limit for an object is {}",
                                  kb::quote(object.name), object.data.size, kb::max_object_size));
    }
  }
  std::vector<size_t> order(objects.size());
  std::iota(order.begin(), order.end(), 0);
  const auto identity = [&](size_t i) {
    return std::tie(objects[i].is_member, objects[i].name, objects[i].target);
  };
  std::ranges::sort(order, {}, identity);
  if (const auto twin = std::ranges::adjacent_find(order, {}, identity); twin != order.end()) {
    throw kb::Error(fmt::format("two objects for {} are named {}", objects[*twin].target.str(),
                                kb::quote(objects[*twin].name)));
  }
  return order;
}

struct Frames {
  std::vector<std::array<uint64_t, layout::Frames::codec + 1>> rows;
  bool has_codecs = false;  // other than zstd
  std::vector<std::string> models;
  std::map<kb::Digest, uint64_t> numbers;
  uint64_t checksum = 0;
};

// By an object's name, how many rows and defaults lead to it.
std::map<std::string_view, uint64_t> count_uses(const Contents& contents) {
  std::map<std::string_view, uint64_t> uses;
  const auto add = [&](const Kernel& kernel) {
    for (const std::string& object : kernel.objects()) ++uses[object];
  };
  for (const auto& [name, op] : contents.ops) {
    for (const auto& [target, table] : op.tables) {
      for (const Row& row : table.rows) std::ranges::for_each(row.choice->kernels, add);
      if (table.default_kernel) add(*table.default_kernel);
    }
  }
  return uses;
}

struct MemoryFile {
  std::string bytes;

  void append(kb::Bytes more) { bytes += more; }
  void write_at(uint64_t offset, kb::Bytes part) { bytes.replace(offset, part.size(), part); }
  uint64_t size() const { return bytes.size(); }
};

template <typename File>
Frames write_frames(const Contents& contents, std::span<const size_t> order, unsigned threads,
                    File& file, WrittenSizes& sizes, const OnProgress& progress) {
  Frames frames;
  std::map<std::string_view, uint64_t> uses = count_uses(contents);
  std::vector<UsedObject> distinct;
  std::vector<size_t> first_users;
  for (const size_t position : order) {
    const Object& object = contents.objects[position];
    const auto [known, is_new] = frames.numbers.try_emplace(object.data.digest, distinct.size());
    if (is_new) {
      distinct.push_back({object.data});
      first_users.push_back(position);
    }
    distinct[known->second].uses += uses[object.name];
  }
  const auto write = [&](const Frame& frame) {
    const uint64_t number = frames.rows.size();
    const kb::Blob& data = distinct[frame.object].data;
    frames.numbers[data.digest] = number;
    file.append(frame.bytes);
    frames.checksum = kb::checksum(frame.bytes, frames.checksum);
    frames.rows.push_back(
        {file.size() - sizeof(layout::Header), data.size,
         frame.base ? number - frames.numbers[distinct[*frame.base].data.digest] : 0,
         frame.checksum, static_cast<uint64_t>(frame.codec) + frame.model});
    frames.has_codecs |= frame.codec != kb::Codec::zstd;
    sizes.frames[first_users[frame.object]] = frame.bytes.size();
  };
  const Packing packing = {contents.compression, contents.reading,
                           contents.format_version >= layout::version_with_codecs, threads};
  frames.models = compress_objects(distinct, packing, write, progress);
  return frames;
}

uint64_t write_frame_grid(const Frames& frames, IndexWriter& index) {
  const size_t columns = layout::Frames::count + (frames.has_codecs ? 1 : 0);
  GridCells grid(columns);
  for (const auto& row : frames.rows) grid.add(std::span(row).first(columns));
  return index.grid(grid);
}

uint64_t write_models(const Frames& frames, IndexWriter& index) {
  GridCells grid(layout::Models::count);
  for (const std::string& model : frames.models) grid.add({index.block(model), model.size()});
  return index.grid(grid);
}

uint64_t write_objects(const Contents& contents, std::span<const size_t> order,
                       const Frames& frames, const std::set<kb::TargetId>& target_ids,
                       IndexWriter& index) {
  GridCells grid(layout::Objects::count);
  std::string_view previous;
  for (const size_t position : order) {
    const Object& object = contents.objects[position];
    if (grid.size() % layout::name_restart_interval == 0) previous = "";
    std::string_view middle = object.name;
    const size_t front = std::ranges::mismatch(middle, previous).in1 - middle.begin();
    middle.remove_prefix(front);
    previous.remove_prefix(front);
    const size_t back =
        std::mismatch(middle.rbegin(), middle.rend(), previous.rbegin(), previous.rend()).first -
        middle.rbegin();
    middle.remove_suffix(back);
    const size_t target_id = std::distance(target_ids.begin(), target_ids.find(object.target));
    grid.add({front, back, index.text(middle), target_id, frames.numbers.at(object.data.digest),
              object.is_listed ? 1U : 0U});
    previous = object.name;
  }
  return index.grid(grid);
}

uint64_t write_provenance(const kb::Provenance& provenance, IndexWriter& index) {
  if (provenance.size() > layout::max_provenance_rows) {
    throw kb::Error(fmt::format("a bundle can name at most {} revisions and versions",
                                layout::max_provenance_rows));
  }
  GridCells grid(layout::Settings::count);
  for (const auto& [name, value] : provenance) grid.add({index.name(name), index.name(value)});
  return index.grid(grid);
}

// What opening reads is written last, so that it lies on one or two pages.
uint64_t write_index(const Contents& contents, std::span<const size_t> order, const Frames& frames,
                     IndexWriter& index) {
  std::set<kb::TargetId> ids;
  for (const Object& object : contents.objects) ids.insert(object.target);
  const size_t member_count = std::ranges::count(contents.objects, true, &Object::is_member);
  const uint64_t objects =
      write_objects(contents, order.first(order.size() - member_count), frames, ids, index);
  const uint64_t members =
      member_count == 0 ? 0 : write_objects(contents, order.last(member_count), frames, ids, index);
  const uint64_t frame_grid = write_frame_grid(frames, index);
  const uint64_t ops = write_ops(contents.ops, index);

  GridCells targets(layout::Targets::count);
  for (const kb::Target& target : contents.targets) {
    targets.add({index.text(target.arch), target.cu_count});
  }
  GridCells target_ids(layout::TargetIds::count);
  for (const kb::TargetId& id : ids) {
    target_ids.add(
        {index.text(id.arch), static_cast<uint64_t>(id.sramecc), static_cast<uint64_t>(id.xnack)});
  }
  GridCells variants(layout::Variants::count);
  for (const kb::Variant& variant : contents.variants) {
    variants.add({index.text(variant.arch), variant.chip, index.name(variant.folder)});
  }
  const kb::ProjectId& project = contents.project;
  std::vector<uint64_t> cells = {index.text(project.label()),
                                 static_cast<uint64_t>(contents.compression),
                                 index.grid(targets),
                                 ops,
                                 index.grid(target_ids),
                                 objects,
                                 frame_grid,
                                 index.grid(variants)};
  // A column needs those before it.
  const bool has_provenance = !contents.provenance.empty() || frames.has_codecs;
  if (member_count != 0 || has_provenance || project.is_shard() ||
      kb::ProjectId::from_label(project.label()) != project) {
    GridCells names(layout::Texts::count);
    for (const std::string& name : project.names) names.add({index.text(name)});
    cells.insert(cells.end(), {index.grid(names), project.shard, project.shard_count});
  }
  if (member_count != 0 || has_provenance) cells.push_back(members);
  if (has_provenance) cells.push_back(write_provenance(contents.provenance, index));
  if (frames.has_codecs) cells.push_back(write_models(frames, index));
  GridCells root(cells.size());
  root.add(cells);
  return index.grid(root);
}

template <typename File>
WrittenSizes write_to(const Contents& contents, unsigned threads, File& file,
                      const OnProgress& progress) {
  const std::vector<size_t> order = sort_objects(contents.objects);
  WrittenSizes sizes = {.frames = std::vector<uint64_t>(order.size())};
  layout::Header header = {.magic = kb::bundle_magic, .version = layout::version};
  if (std::ranges::any_of(contents.objects, &Object::is_member))
    header.required_features = layout::has_members;
  const kb::Bytes header_bytes(reinterpret_cast<const char*>(&header), sizeof header);
  file.append(header_bytes);

  const Frames frames = write_frames(contents, order, threads, file, sizes, progress);
  header.frames_checksum = frames.checksum;
  if (frames.has_codecs) header.version = layout::version_with_codecs;

  IndexWriter index;
  header.root = write_index(contents, order, frames, index);
  header.index_offset = file.size();
  header.index_size = index.bytes().size();
  file.append(index.bytes());
  file.append(index.page_checksums());
  sizes.index = file.size() - header.index_offset;

  header.file_size = file.size();
  header.header_checksum =
      kb::checksum(header_bytes.substr(0, offsetof(layout::Header, header_checksum)));
  file.write_at(0, header_bytes);
  return sizes;
}

}  // namespace

WrittenSizes write_bundle(const Contents& contents, unsigned threads, kb::AtomicFile& file,
                          const OnProgress& progress) {
  return write_to(contents, threads, file, progress);
}

std::string bundle_bytes(const Contents& contents, unsigned threads) {
  MemoryFile file;
  write_to(contents, threads, file, {});
  return std::move(file.bytes);
}

// The digests stand in for the frames, and the real index says all the rest.
std::string fingerprint(const Contents& contents) {
  const std::vector<size_t> order = sort_objects(contents.objects);
  std::string bytes(kb::bytes_of(contents.format_version));
  Frames frames;
  for (const size_t object : order) {
    const kb::Digest& digest = contents.objects[object].data.digest;
    frames.numbers.try_emplace(digest);
    bytes.append(digest.begin(), digest.end());
  }
  IndexWriter index;
  write_index(contents, order, frames, index);
  return bytes.append(index.bytes());
}

}  // namespace bundler
