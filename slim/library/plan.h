// What becomes of each unit of one library or program.
#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <unordered_set>
#include <vector>

#include "slim/code/container.h"
#include "slim/elf/elf_file.h"

namespace slim {

enum class ModeFlag { automatic, lazy, eager, prune };

struct Request {
  std::set<kb::Gpu> gpus;  // none stands for all
  ModeFlag mode = ModeFlag::automatic;
  bool split = false;
};

// What the rest of the input means for one file.
struct Surroundings {
  std::string why_no_shim;
  const std::unordered_set<std::string>* shared_symbols = nullptr;  // that several files name
};

struct UnitPlan {
  std::unique_ptr<Container> container;
  uint64_t address = 0;
  uint64_t room = 0;  // up to the next container
  std::vector<uint64_t> wrappers;
  bool is_pinned = false;  // it keeps its bytes and its address

  shim::Mode mode = shim::Mode::prune;
  std::string reason;
  std::vector<shim::Place> places;  // of each entry

  std::string_view mode_name() const;
};

// How the shim gets into a file.
struct Hooking {
  size_t start_symbol = 0;
  bool has_static_runtime = false;
  std::vector<shim::Import> imports;
  std::vector<uint64_t> escaping_keys;
};

struct FilePlan {
  std::shared_ptr<const kb::MappedFile> mapping;
  std::unique_ptr<const ElfFile> elf;
  shim::Vendor vendor = shim::Vendor::hip;
  const Section* section = nullptr;
  std::vector<UnitPlan> units;  // those that are not pinned are in one run
  std::optional<Hooking> hooking;
};

// Nothing for a file with no sign of GPU code. Throws Unsupported for one that must stay as it is.
std::optional<FilePlan> plan_file(const std::string& path, const Request& request,
                                  const Surroundings& surroundings);

// The note of a file that is slim already.
std::optional<shim::Note> note_of(kb::Bytes file);

}  // namespace slim
