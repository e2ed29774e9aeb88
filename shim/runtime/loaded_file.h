// A slimmed library or program, as the dynamic loader has mapped it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "support/mapped_file.h"

namespace shim {

using Word = uintptr_t;

template <typename T>
T* as_pointer(Word address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

inline Word as_word(const void* pointer) { return reinterpret_cast<Word>(pointer); }

struct Range {
  Word begin = 0;
  Word end = 0;

  bool contains(Word address) const { return address >= begin && address < end; }
};

struct LoadedFile {
  std::string name;  // as it was opened; empty for the program
  Word base = 0;
  Range mapped;
  Range relro;  // the pages that are read-only once it is relocated
  kb::Bytes note;

  std::string real_path() const;

  // Where `folder`, which is relative to the file, may be. Links make that more than one place.
  std::vector<std::string> places_of(const std::string& folder) const;

  // What an import of this file would be bound to, or 0. Call it only from a constructor, which
  // holds the dynamic loader's lock already.
  Word find_function(const char* function, const std::string& version = "") const;

  void write_slot(Word slot, Word value) const;
};

std::vector<LoadedFile> slimmed_files();

}  // namespace shim
