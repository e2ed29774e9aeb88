// A unit's offload bundle or fatbin, put together again in anonymous memory. The runtime then
// chooses among its entries by its own rules.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "shim/note/note.h"
#include "shim/runtime/loaded_file.h"

namespace shim {

class Image {
 public:
  // Gives a bundle's entry its bytes, and says whether it could.
  using Read = std::function<bool(const Entry&, char* out)>;
  using Filter = std::function<bool(const Entry&)>;

  // It has its final address and holds no code yet. An offload bundle has its whole table.
  Image(const Unit& unit, Vendor vendor, Word file_base);

  void fill(const Filter& is_needed, const Read& read);
  const char* data() const { return pages_.get(); }

 private:
  struct Unmap {
    size_t size;
    void operator()(char* pages) const;
  };

  void write_offload_table();
  void fill_offload_bundle(const Filter& is_needed, const Read& read);
  void fill_fatbin(const Filter& is_needed, const Read& read);
  void copy_from_library(const Entry& entry, uint64_t offset);
  bool read_from_bundle(const Entry& entry, uint64_t offset, const Read& read);

  const Unit* unit_;
  Vendor vendor_;
  Word file_base_;
  std::vector<uint64_t> offsets_;  // of an offload bundle's entries
  std::unique_ptr<char, Unmap> pages_;
};

}  // namespace shim
