// What `slim` tells the shim, in an ELF note of each file whose code it has moved.
//
// The first shim that a process loads serves every slimmed library in it. So a change to this
// layout or its meaning needs new numbers in `shim_name`, `start_symbol` and `note_type`.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "loader/gpu/target.h"
#include "support/mapped_file.h"

namespace shim {

constexpr std::string_view shim_name = "libkbslim.so.1";
constexpr std::string_view start_symbol = "kbslim_start_1";
constexpr std::string_view note_section = ".note.kbslim";
constexpr uint32_t note_type = 1;

enum class Vendor : uint8_t { hip, cuda };

// What a unit's constructor hands to the runtime.
struct Wrapper {
  uint32_t magic;
  uint32_t version;
  const char* container;
  const void* other;
};

enum class Mode : uint8_t {
  lazy,         // its addresses are known to stay in its file
  forced_lazy,  // nothing is known of them
  eager,
  prune,
};

enum class Place : uint8_t { library, bundle, dropped };

// One target's code in a unit.
struct Entry {
  kb::TargetId target;  // with no arch for what is not code, or is of an unknown kind
  Place place = Place::library;
  std::string header;  // an offload bundle's entry ID, or a fatbin's entry header
  // The bytes that the library holds: the code itself, or else HIP's placeholder for it.
  uint64_t address = 0;
  uint64_t size_in_library = 0;
  std::string object;  // its name in the bundle, which ends in a hash of it
  uint64_t object_size = 0;
};

// One translation unit's offload bundle or fatbin.
struct Unit {
  Mode mode = Mode::prune;
  std::vector<uint64_t> wrappers;
  std::vector<Entry> entries;
};

// A bundle. There is one for each arch after --split, and some of them may not be installed.
struct Part {
  std::string file;
  std::string arch;   // empty unless it is one of several
  std::string wheel;  // that installs it, as pip takes it: "demo-gfx942==1.0"
};

// A slot of the global offset table that the shim takes over.
struct Import {
  std::string name;
  std::string version;  // of the symbol, if it has one
  uint64_t slot = 0;
};

// Addresses are the file's own, before it is loaded.
struct Note {
  Vendor vendor = Vendor::hip;
  bool has_static_runtime = false;
  std::string targets;  // for messages
  std::string folder;   // of the shim and the bundles, from the file's own
  std::vector<Part> parts;
  std::vector<Import> imports;
  std::vector<uint64_t> escaping_keys;  // sorted; a unit that registers one first cannot be lazy
  std::vector<Unit> units;
};

// A whole ELF note, with its header.
std::string write_note(Note note);

// The description of our note among the `notes` of a segment or section; empty if there is none.
kb::Bytes find_note(kb::Bytes notes);
Note read_note(kb::Bytes description);

}  // namespace shim
