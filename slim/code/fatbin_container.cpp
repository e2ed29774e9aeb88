// NVIDIA documents none of this. The fields are those that `fatbinary` writes, and the tests
// compare what is made here with its output.
#include <lz4.h>

#include <array>
#include <utility>

#include <fmt/core.h>
#include <zstd.h>

#include "bundler/input/offload_bundle.h"
#include "loader/format/model/limits.h"
#include "loader/gpu/cubin.h"
#include "slim/code/container.h"
#include "slim/elf/elf_file.h"
#include "support/load.h"

namespace slim {
namespace {

using shim::Place;

struct FatbinHeader {
  uint32_t magic = 0xba55ed50;
  uint16_t version = 1;
  uint16_t header_size = 16;
  uint64_t size = 0;  // of its entries
};

struct EntryHeader {
  enum Kind : uint16_t { ptx = 1, cubin = 2 };
  enum Flag : uint64_t {
    lz4 = 0x2000,
    zstd = 0x8000,
    any_compression = 0xf000,
    arch_specific = 0x10'0000,
    family_specific = 0x20'0000,
  };

  uint16_t kind;
  uint16_t version;
  uint32_t header_size;
  uint64_t padded_size;
  uint32_t compressed_size;
  std::array<uint32_t, 2> unknown;
  uint32_t arch;
  uint64_t name;
  uint64_t flags;
  uint64_t reserved;
  uint64_t full_size;

  uint64_t compression() const { return flags & any_compression; }
};
static_assert(sizeof(EntryHeader) == 64);

kb::Error damaged(std::string_view cause) {
  return kb::Error(fmt::format("the fatbin is truncated or damaged: {}", cause));
}

kb::Bytes take(kb::Bytes& bytes, uint64_t size) {
  if (size > bytes.size()) throw damaged("a part of it runs past its end");
  return std::exchange(bytes, bytes.substr(size)).substr(0, size);
}

template <typename T>
T peek(kb::Bytes bytes) {
  return kb::load<T>(&take(bytes, sizeof(T)).front());
}

kb::TargetId target_of(const EntryHeader& header) {
  if (header.kind != EntryHeader::ptx && header.kind != EntryHeader::cubin) return {};
  const char* const suffix = (header.flags & EntryHeader::arch_specific) != 0     ? "a"
                             : (header.flags & EntryHeader::family_specific) != 0 ? "f"
                                                                                  : "";
  return {fmt::format("{}_{}{}", header.kind == EntryHeader::ptx ? "compute" : "sm", header.arch,
                      suffix)};
}

std::string decompress(const EntryHeader& header, kb::Bytes payload) {
  if (header.compression() == 0) return std::string(payload);
  payload = take(payload, header.compressed_size);
  std::string bytes(header.full_size, '\0');
  const size_t size =
      header.compression() == EntryHeader::zstd
          ? ZSTD_decompress(bytes.data(), bytes.size(), payload.data(), payload.size())
          : LZ4_decompress_safe(payload.data(), bytes.data(), static_cast<int>(payload.size()),
                                static_cast<int>(bytes.size()));
  if (size != bytes.size()) throw damaged("an entry does not decompress");
  return bytes;
}

class FatbinContainer final : public Container {
 public:
  FatbinContainer(kb::Bytes bytes, bundler::ExpansionBudget& budget, const Release& release) {
    const auto header = peek<FatbinHeader>(bytes);
    if (header.magic != FatbinHeader().magic) throw damaged("it has no magic number");
    if (header.version != 1 || header.header_size != sizeof header) {
      throw Unsupported(fmt::format("it has a fatbin of version {}", header.version));
    }
    kb::Bytes rest = bytes.substr(sizeof header);
    rest = take(rest, header.size);
    stored = bytes.substr(0, sizeof header + header.size);
    while (!rest.empty()) add_entry(rest, budget, release);
  }

  RewrittenContainer rewrite(std::span<const Place> places,
                             std::span<const uint64_t> object_sizes) const override {
    RewrittenContainer result = {.bytes = std::string(sizeof(FatbinHeader), '\0')};
    for (size_t i = 0; i < parts_.size(); ++i) {
      shim::Entry& entry = result.entries.emplace_back();
      if (places[i] == Place::dropped) continue;
      entry.header = parts_[i].header;
      if (places[i] == Place::library) {
        entry.address = result.bytes.append(parts_[i].header).size();
        entry.size_in_library = parts_[i].payload.size();
        result.bytes += parts_[i].payload;
        continue;
      }
      auto plain = peek<EntryHeader>(entry.header);
      plain.flags &= ~uint64_t{EntryHeader::any_compression};
      plain.padded_size = kb::align_up(object_sizes[i], 8);
      plain.full_size = plain.compressed_size = 0;
      entry.header.replace(0, sizeof plain, kb::bytes_of(plain));
    }
    const FatbinHeader header = {.size = result.bytes.size() - sizeof header};
    result.bytes.replace(0, sizeof header, kb::bytes_of(header));
    return result;
  }

 private:
  struct Part {
    kb::Bytes header;
    kb::Bytes payload;
  };

  void add_entry(kb::Bytes& rest, bundler::ExpansionBudget& budget, const Release& release) {
    const auto header = peek<EntryHeader>(rest);
    if (header.header_size < sizeof header) throw Unsupported("it has a fatbin of an old kind");
    const Part part = {take(rest, header.header_size), take(rest, header.padded_size)};
    parts_.push_back(part);
    const uint64_t method = header.compression();
    const bool is_readable = method == EntryHeader::lz4 || method == EntryHeader::zstd ||
                             (method == 0 && kb::is_cubin(part.payload));
    const bool is_cubin = header.kind == EntryHeader::cubin && is_readable &&
                          std::max(header.full_size, header.padded_size) <= kb::max_object_size;
    if (is_cubin && method != 0) {
      budget.charge(header.padded_size, header.full_size);
      is_compressed = true;
    }
    const auto read = [=] {
      std::string bytes = decompress(header, part.payload);
      release(part.payload);
      return bytes;
    };
    entries.push_back({.target = target_of(header),
                       .is_machine_code = is_cubin,
                       .stored_size = part.header.size() + part.payload.size(),
                       .read = read});
  }

  std::vector<Part> parts_;
};

}  // namespace

Containers read_fatbins(kb::Bytes section, const Release& release) {
  bundler::ExpansionBudget budget;
  return read_padded(section, [&](kb::Bytes rest) {
    auto container = std::make_unique<FatbinContainer>(rest, budget, release);
    release(container->stored);
    return container;
  });
}

}  // namespace slim
