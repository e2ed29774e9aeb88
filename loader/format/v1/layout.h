// The container of format version 1, for the reader here and the writer in bundler/write. Version 2
// is the same container, whose frames may also be LZ4 blocks and patches. docs/format.md is the
// specification.
//
// A file is a header, the objects as frames, an index, and a checksum for each page of the
// index. The index is made of texts and grids: tables of 64-bit numbers, each column as narrow as
// its values allow. So it is small, yet any part can be read in place without parsing the rest.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "loader/format/model/header.h"

namespace kb::layout {

constexpr uint32_t version = 1;
constexpr uint32_t version_with_codecs = 2;

// The one feature. A reader without it would drop the members from a bundle that it rewrites.
constexpr uint32_t has_members = 1;

struct Header {
  std::array<char, 8> magic;
  uint32_t version;
  uint32_t required_features;  // a reader refuses bits that it does not know
  uint64_t file_size;
  uint64_t index_offset;  // the frames lie between the header and the index
  uint64_t index_size;
  uint64_t root;             // the offset of the root grid in the index
  uint64_t frames_checksum;  // of each frame in turn, seeded with the result so far
  uint64_t header_checksum;  // of the fields above
};
static_assert(sizeof(Header) == sizeof(CommonHeader));

constexpr uint64_t page_size = 4096;
constexpr uint64_t page_count(uint64_t size) { return (size + page_size - 1) / page_size; }

// A grid is u32 rows, u32 columns, then for each column u64 base and u8 width, then the rows.
constexpr uint64_t grid_header_size = 8;
constexpr uint64_t grid_column_size = 9;

constexpr uint64_t max_grid_columns = 1024;
constexpr uint64_t max_equal_rows = 256;  // of a grid whose columns all have no width
constexpr uint64_t max_hash_indexes = 256;
constexpr uint64_t max_provenance_rows = 256;
constexpr uint64_t max_models = 16;

// The columns of each kind of grid. `count` is the least that it has.
// clang-format off
struct Root { enum : size_t { name, compression, targets, ops, target_ids, objects, frames, variants, count }; };
struct RootProject { enum : size_t { names = Root::count, shard, shard_count, count }; };  // optional
struct RootMembers { enum : size_t { members = RootProject::count, count }; };  // with has_members
struct RootProvenance { enum : size_t { provenance = RootMembers::count, count }; };  // optional
struct RootModels { enum : size_t { models = RootProvenance::count, count }; };  // in version 2
struct Targets { enum : size_t { arch, cu_count, count }; };
struct TargetIds { enum : size_t { arch, sramecc, xnack, count }; };
struct Objects { enum : size_t { kept_front, kept_back, middle, target_id, frame, is_listed, count }; };
struct Frames { enum : size_t { end, size, base_distance, checksum, count, codec = count }; };
struct Models { enum : size_t { offset, size, count }; };
struct Variants { enum : size_t { arch, chip, folder, count }; };
struct Ops { enum : size_t { name, key_columns, config_columns, steps, tables, count }; };
struct KeyColumns { enum : size_t { name, type, count }; };
struct Texts { enum : size_t { text, count }; };
struct Steps { enum : size_t { ignored, bands, count }; };
struct Bands { enum : size_t { column, min, max, guard_column, guard_min, action, operand, count }; };
struct Tables { enum : size_t { arch, cu_count, rows, choices, kernels, key_texts, hash_indexes,
                                default_kernel, default_is_shared, count }; };
struct Rows { enum : size_t { tuned_cu_count, is_shared, rank, blanks, choice, first_key }; };
struct Kernels { enum : size_t { name, object, symbol, settings, count, objects = count }; };
struct Settings { enum : size_t { name, value, count }; };
struct HashIndexes { enum : size_t { ignored, blanks, slots, count }; };
// clang-format on

// An object's name keeps the front and the back of the name before it, except at these intervals.
constexpr uint64_t name_restart_interval = 16;

// The hash of a key is 0, mixed with each of its columns that is neither ignored nor blank.
constexpr uint64_t mix(uint64_t hash, int64_t value) {
  hash = (hash ^ static_cast<uint64_t>(value)) * 0x9e3779b97f4a7c15;
  return hash ^ (hash >> 32);
}
constexpr uint64_t first_slot(uint64_t hash, uint64_t slots) { return (hash >> 32) * slots >> 32; }

// A slot is 0, or a row's number plus one above eight bits of its hash.
constexpr uint64_t slot_value(uint64_t row, uint64_t hash) { return (row + 1) << 8 | (hash & 255); }
constexpr uint64_t slot_row(uint64_t value) { return (value >> 8) - 1; }

}  // namespace kb::layout
