#include "shim/runtime/image.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>

#include "support/load.h"

namespace shim {
namespace {

constexpr kb::Bytes offload_magic = "__CLANG_OFFLOAD_BUNDLE__";
constexpr uint64_t fatbin_magic = 0x0010'0001'ba55ed50;  // with the version and the header's size
constexpr uint64_t fatbin_header_size = 16;
constexpr uint64_t page_size = 4096;

uint64_t size_of(const Entry& entry) {
  return entry.place == Place::bundle ? entry.object_size : entry.size_in_library;
}

}  // namespace

void Image::Unmap::operator()(char* pages) const { munmap(pages, size); }

Image::Image(const Unit& unit, Vendor vendor, Word file_base)
    : unit_(&unit), vendor_(vendor), file_base_(file_base) {
  uint64_t size = offload_magic.size() + sizeof(uint64_t);
  for (const Entry& entry : unit.entries) size += 3 * sizeof(uint64_t) + entry.header.size();
  // Placeholders come first, to share the table's page: no other is touched before the first use.
  offsets_.resize(unit.entries.size());
  for (const bool is_code : {false, true}) {
    for (size_t i = 0; i < offsets_.size(); ++i) {
      const Entry& entry = unit.entries[i];
      if (is_code != (entry.place != Place::dropped && size_of(entry) != 0)) continue;
      offsets_[i] = kb::align_up(size, is_code ? page_size : 8);
      size = offsets_[i] + std::max(size_of(entry), entry.size_in_library);
    }
  }
  size += page_size;
  void* const pages = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc();
  pages_ = {static_cast<char*>(pages), Unmap{size}};
  // A huge page would commit the entries that are never filled.
  madvise(pages, size, MADV_NOHUGEPAGE);
  if (vendor == Vendor::hip) write_offload_table();
}

void Image::fill(const Filter& is_needed, const Read& read) {
  vendor_ == Vendor::hip ? fill_offload_bundle(is_needed, read) : fill_fatbin(is_needed, read);
}

void Image::write_offload_table() {
  char* end = pages_.get();
  const auto append = [&](kb::Bytes bytes) { end = std::ranges::copy(bytes, end).out; };
  append(offload_magic);
  append(kb::bytes_of(uint64_t{offsets_.size()}));
  for (size_t i = 0; i < offsets_.size(); ++i) {
    const Entry& entry = unit_->entries[i];
    append(kb::bytes_of(std::array<uint64_t, 3>{offsets_[i], size_of(entry), entry.header.size()}));
    append(entry.header);
    if (entry.place == Place::dropped) copy_from_library(entry, offsets_[i]);
  }
}

// Code that cannot be read leaves its placeholder, so that only its own GPU fails.
void Image::fill_offload_bundle(const Filter& is_needed, const Read& read) {
  for (size_t i = 0; i < offsets_.size(); ++i) {
    const Entry& entry = unit_->entries[i];
    if (entry.place == Place::dropped) continue;
    const bool is_read = entry.place == Place::bundle && is_needed(entry) &&
                         read_from_bundle(entry, offsets_[i], read);
    if (!is_read) copy_from_library(entry, offsets_[i]);
  }
}

void Image::fill_fatbin(const Filter& is_needed, const Read& read) {
  uint64_t end = fatbin_header_size;
  for (const Entry& entry : unit_->entries) {
    const uint64_t payload = end + entry.header.size();
    if (entry.place == Place::library) {
      copy_from_library(entry, payload);
    } else if (entry.place == Place::dropped || !is_needed(entry) ||
               !read_from_bundle(entry, payload, read)) {
      continue;
    }
    std::ranges::copy(entry.header, pages_.get() + end);
    end =
        payload + (entry.place == Place::bundle ? kb::align_up(size_of(entry), 8) : size_of(entry));
  }
  std::ranges::copy(kb::bytes_of(std::array{fatbin_magic, end - fatbin_header_size}), pages_.get());
}

void Image::copy_from_library(const Entry& entry, uint64_t offset) {
  std::copy_n(as_pointer<const char>(file_base_ + entry.address), entry.size_in_library,
              pages_.get() + offset);
}

bool Image::read_from_bundle(const Entry& entry, uint64_t offset, const Read& read) {
  // Fewer page faults. An old kernel refuses, which does no harm.
  constexpr int populate_for_writing = 23;
  for (const int advice : {MADV_HUGEPAGE, populate_for_writing}) {
    madvise(pages_.get() + offset / page_size * page_size, entry.object_size, advice);
  }
  return read(entry, pages_.get() + offset);
}

}  // namespace shim
