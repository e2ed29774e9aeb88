#include "bundler/input/offload_bundle.h"

#include <algorithm>
#include <array>
#include <bit>
#include <memory>
#include <new>

#define ZLIB_CONST
#include <fmt/core.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/MD5.h>
#include <zlib.h>
#include <zstd.h>

#include "loader/format/model/limits.h"
#include "loader/format/model/zstd_frame.h"
#include "support/error.h"
#include "support/load.h"

namespace bundler {
namespace {

using Sink = std::function<void(kb::Bytes)>;
using Progress = std::function<void(kb::Bytes piece, uint64_t read_so_far)>;

constexpr kb::Bytes plain_magic = "__CLANG_OFFLOAD_BUNDLE__";
constexpr kb::Bytes compressed_magic = "CCOB";
constexpr std::string_view host_id = "host-x86_64-unknown-linux-gnu-";
constexpr uint64_t entry_alignment = 4096;

constexpr uint64_t max_table_size = 1 << 20;
constexpr uint64_t max_expanded_size = uint64_t{64} << 30;
constexpr size_t piece_size = 128 << 10;
constexpr uint64_t max_overlap = 2;  // so that two IDs may share one object

kb::Error damaged(std::string_view cause) {
  return kb::Error(fmt::format("the offload bundle is truncated or damaged: {}", cause));
}

kb::Bytes take(kb::Bytes& bytes, uint64_t size) {
  if (size > bytes.size()) throw damaged("its header is cut short");
  const kb::Bytes taken = bytes.substr(0, size);
  bytes.remove_prefix(size);
  return taken;
}

template <typename Number>
uint64_t take(kb::Bytes& bytes) {
  return kb::load<Number>(std::to_address(take(bytes, sizeof(Number)).begin()));
}

// `start` holds at least the table of entries, and the bundle has at most `room` bytes.
OffloadBundle read_plain(kb::Bytes start, uint64_t room) {
  start = start.substr(0, max_table_size);
  kb::Bytes rest = start;
  if (take(rest, plain_magic.size()) != plain_magic) throw damaged("it has no magic number");
  OffloadBundle bundle;
  for (uint64_t left = take<uint64_t>(rest); left > 0; --left) {
    OffloadEntry entry = {.offset = take<uint64_t>(rest), .size = take<uint64_t>(rest)};
    entry.id = take(rest, take<uint64_t>(rest));
    if (entry.offset > room || entry.size > room - entry.offset) {
      throw damaged(fmt::format("the entry {} runs past its end", kb::quote(entry.id)));
    }
    bundle.stored_size = std::max(bundle.stored_size, entry.offset + entry.size);
    bundle.entries.push_back(std::move(entry));
  }
  bundle.stored_size = std::max<uint64_t>(bundle.stored_size, start.size() - rest.size());
  uint64_t unclaimed = max_overlap * bundle.stored_size;
  for (const OffloadEntry& entry : bundle.entries) {
    if (entry.size > unclaimed) throw damaged("its entries overlap");
    unclaimed -= entry.size;
  }
  return bundle;
}

// Both decoders read one stream from the start of `bytes`.
void expand_zstd(kb::Bytes bytes, const Progress& sink) {
  if (!kb::starts_zstd_frame(bytes)) throw damaged("it holds no zstd frame");
  const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> decoder(ZSTD_createDCtx(),
                                                                     ZSTD_freeDCtx);
  if (!decoder) throw std::bad_alloc();
  // The window is allocated on the frame's word, so it must be one that the frame may fill.
  const int fillable = static_cast<int>(
      std::bit_width(ExpansionBudget::usual_allowance + bytes.size() * ExpansionBudget::max_ratio));
  const int widest = ZSTD_dParam_getBounds(ZSTD_d_windowLogMax).upperBound;
  ZSTD_DCtx_setParameter(decoder.get(), ZSTD_d_windowLogMax, std::min(fillable, widest));
  std::string piece(piece_size, '\0');
  ZSTD_inBuffer in = {bytes.data(), bytes.size(), 0};
  for (;;) {
    ZSTD_outBuffer out = {piece.data(), piece.size(), 0};
    const size_t result = ZSTD_decompressStream(decoder.get(), &out, &in);
    if (ZSTD_isError(result) != 0) throw damaged(ZSTD_getErrorName(result));
    sink({piece.data(), out.pos}, in.pos);
    if (result == 0) return;
    if (in.pos == in.size && out.pos < out.size) throw damaged("its zstd frame is cut short");
  }
}

void expand_zlib(kb::Bytes bytes, const Progress& sink) {
  z_stream stream{};
  if (inflateInit(&stream) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, decltype(&inflateEnd)> end(&stream, inflateEnd);
  std::string piece(piece_size, '\0');
  stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());
  for (int result = Z_OK; result != Z_STREAM_END;) {
    stream.avail_in = std::min<uint64_t>(bytes.size() - stream.total_in, piece_size);
    stream.next_out = reinterpret_cast<Bytef*>(piece.data());
    stream.avail_out = piece_size;
    result = inflate(&stream, Z_NO_FLUSH);
    if (result != Z_OK && result != Z_STREAM_END) throw damaged("its zlib stream does not decode");
    sink({piece.data(), piece_size - stream.avail_out}, stream.total_in);
  }
}

std::string zstd_frame(kb::Bytes bytes) {
  constexpr int level = 12;
  std::string frame(ZSTD_compressBound(bytes.size()), '\0');
  const size_t size = ZSTD_compress(frame.data(), frame.size(), bytes.data(), bytes.size(), level);
  if (ZSTD_isError(size) != 0) throw std::bad_alloc();
  return frame.erase(size);
}

std::string deflated(kb::Bytes bytes) {
  uLongf size = compressBound(bytes.size());
  std::string stream(size, '\0');
  if (compress(reinterpret_cast<Bytef*>(stream.data()), &size,
               reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()) != Z_OK) {
    throw std::bad_alloc();
  }
  return stream.erase(size);
}

struct CompressedHeader {
  void (*expand)(kb::Bytes, const Progress&) = nullptr;
  uint64_t version = 0;
  uint64_t size = 0;
  uint64_t total_size = 0;  // 0 in version 1, which does not state it
  uint64_t expanded_size = 0;
  uint64_t hash = 0;
};

CompressedHeader read_compressed_header(kb::Bytes bytes) {
  kb::Bytes rest = bytes.substr(compressed_magic.size());
  const uint64_t version = take<uint16_t>(rest);
  const uint64_t method = take<uint16_t>(rest);
  if (version < 1 || version > 3) {
    throw kb::Error(fmt::format("the offload bundle is CCOB v{}; v1 to v3 can be read", version));
  }
  if (method > 1) throw damaged(fmt::format("it has the unknown compression method {}", method));
  const auto take_size = [&] { return version == 3 ? take<uint64_t>(rest) : take<uint32_t>(rest); };
  CompressedHeader header = {.expand = method == 0 ? expand_zlib : expand_zstd, .version = version};
  if (version > 1) header.total_size = take_size();
  header.expanded_size = take_size();
  header.hash = take<uint64_t>(rest);
  header.size = bytes.size() - rest.size();
  if (version > 1 && (header.total_size < header.size || header.total_size > bytes.size())) {
    throw damaged(fmt::format("it claims {} bytes, of {}", header.total_size, bytes.size()));
  }
  if (header.expanded_size > max_expanded_size) {
    throw kb::Error(fmt::format("the offload bundle expands to {} bytes, and the limit is {}",
                                header.expanded_size, max_expanded_size));
  }
  return header;
}

OffloadBundle read_compressed(kb::Bytes bytes, ExpansionBudget& budget, const Sink& expanded) {
  const CompressedHeader header = read_compressed_header(bytes);
  if (header.total_size != 0) bytes = bytes.substr(0, header.total_size);

  std::string start;
  uint64_t size = 0;
  llvm::MD5 hasher;
  uint64_t payload_size = 0;
  header.expand(bytes.substr(header.size), [&](kb::Bytes piece, uint64_t read_so_far) {
    budget.charge(read_so_far - payload_size, piece.size());
    payload_size = read_so_far;
    size += piece.size();
    if (size > header.expanded_size) throw damaged("it expands to more than it claims");
    if (start.size() < max_table_size) start += piece;
    hasher.update(llvm::StringRef(piece));
    expanded(piece);
  });
  // Clang's zstd frames have no checksum, so nothing else would notice a flipped bit.
  if (size != header.expanded_size || hasher.final().low() != header.hash) {
    throw damaged("it fails its checksum");
  }
  return {.stored_size = std::max(header.total_size, header.size + payload_size),
          .is_compressed = true,
          .entries = read_plain(start, size).entries};
}

}  // namespace

void ExpansionBudget::charge(uint64_t compressed, uint64_t expanded) {
  left_ += compressed * max_ratio;
  if (expanded > left_) {
    throw kb::Error(
        fmt::format("the offload bundle expands too far: the limit is {} times what has been read, "
                    "and {} MiB more",
                    max_ratio, usual_allowance >> 20));
  }
  left_ -= expanded;
}

bool starts_offload_bundle(kb::Bytes bytes) {
  return bytes.starts_with(plain_magic) || bytes.starts_with(compressed_magic);
}

OffloadBundle read_offload_bundle(kb::Bytes bytes, ExpansionBudget& budget, const Sink& expanded) {
  return bytes.starts_with(compressed_magic) ? read_compressed(bytes, budget, expanded)
                                             : read_plain(bytes, bytes.size());
}

std::map<std::string, std::string> unbundle(kb::Bytes bytes) {
  std::string expanded;
  ExpansionBudget budget;
  const OffloadBundle bundle = read_offload_bundle(bytes, budget, [&](kb::Bytes piece) {
    if (expanded.append(piece).size() > kb::max_object_size) {
      throw kb::Error("the offload bundle is larger than an object may be");
    }
  });
  std::map<std::string, std::string> objects;
  for (const OffloadEntry& entry : bundle.entries) {
    if (entry.id.find("-gfx") == std::string::npos) continue;
    objects[entry.id] =
        (bundle.is_compressed ? kb::Bytes(expanded) : bytes).substr(entry.offset, entry.size);
  }
  return objects;
}

std::string offload_table(std::span<const OffloadEntry> entries) {
  std::string table(plain_magic);
  table += kb::bytes_of(uint64_t{entries.size()});
  for (const OffloadEntry& entry : entries) {
    table += kb::bytes_of(std::array<uint64_t, 3>{entry.offset, entry.size, entry.id.size()});
    table += entry.id;
  }
  return table;
}

std::string compress_like(kb::Bytes model, kb::Bytes plain) {
  constexpr size_t shared_size = 8;  // the magic number, the version and the method
  const CompressedHeader header = read_compressed_header(model);
  const std::string payload = header.expand == expand_zlib ? deflated(plain) : zstd_frame(plain);
  const size_t width = header.version == 3 ? sizeof(uint64_t) : sizeof(uint32_t);
  std::string bytes(model.substr(0, shared_size));
  if (header.version > 1) bytes += kb::bytes_of(header.size + payload.size()).substr(0, width);
  bytes += kb::bytes_of(plain.size()).substr(0, width);
  bytes += kb::bytes_of(llvm::MD5::hash(llvm::arrayRefFromStringRef(plain)).low());
  return bytes + payload;
}

void write_offload_bundle(std::span<const OffloadEntry> entries,
                          const std::function<std::string(size_t)>& read, kb::AtomicFile& file) {
  std::vector<OffloadEntry> placed = {{.id = std::string(host_id)}};
  placed.insert(placed.end(), entries.begin(), entries.end());
  uint64_t end = offload_table(placed).size();
  for (OffloadEntry& entry : placed) {
    entry.offset = kb::align_up(end, entry_alignment);
    end = entry.offset + entry.size;
  }
  file.append(offload_table(placed));
  for (size_t i = 0; i < entries.size(); ++i) file.write_at(placed[i + 1].offset, read(i));
}

}  // namespace bundler
