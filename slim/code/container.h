// A unit's container: HIP's offload bundle or CUDA's fatbin. Errors from here have no place.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "shim/note/note.h"
#include "support/mapped_file.h"

namespace slim {

struct ContainerEntry {
  kb::TargetId target;                // with no arch for what is not code, or is of an unknown kind
  bool is_machine_code = false;       // only that can go into a bundle
  bool is_placeholder = false;        // its code was dropped before
  uint64_t stored_size = 0;           // its share of the container
  std::function<std::string()> read;  // decompressed, and from any thread
};

// A container in which some entries have gone.
struct RewrittenContainer {
  std::string bytes;
  uint64_t alignment = 8;
  // For the shim, one for each of the old entries. An address counts from the start of `bytes`.
  std::vector<shim::Entry> entries;
};

class Container {
 public:
  virtual ~Container() = default;

  kb::Bytes stored;
  std::vector<ContainerEntry> entries;
  bool is_compressed = false;      // by the vendor's own means, so its runtime decodes it on demand
  std::string_view why_not_moved;  // if its code cannot go into a bundle
  std::string_view why_not_lazy;
  bool may_have_managed_variables = false;  // to be set by whoever knows the host's imports

  // `object_sizes` has the size of each entry that goes to the bundle. With none of those, the
  // result is compressed as this one is.
  virtual RewrittenContainer rewrite(std::span<const shim::Place> places,
                                     std::span<const uint64_t> object_sizes) const = 0;
};

using Containers = std::vector<std::unique_ptr<Container>>;

// All the containers of a section. `release` is told of each part of it that has been read.
using Release = std::function<void(kb::Bytes)>;
Containers read_offload_bundles(kb::Bytes section, const Release& release);
Containers read_fatbins(kb::Bytes section, const Release& release);

// For those two: a linker pads each container with zeros.
Containers read_padded(kb::Bytes section,
                       const std::function<std::unique_ptr<Container>(kb::Bytes)>& read);

}  // namespace slim
