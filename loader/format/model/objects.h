// A bundle's code objects, as a reader of any version gives them. Objects with equal bytes share a
// frame. Both classes are thread-safe, and any call may throw KB_DAMAGED.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <kbundle/kbundle.h>

#include "loader/format/model/base_cache.h"
#include "loader/format/model/codec.h"
#include "loader/gpu/target.h"

namespace kb {

struct ObjectEntry {
  std::string name;
  TargetId target;
  uint64_t frame = 0;
  bool is_listed = false;
  bool is_member = false;
};

// Chips of one arch may need different builds of an object. "a/b.co" then stands for
// "a/<folder>/b.co".
struct Variant {
  std::string arch;
  uint32_t chip = 0;  // a PCI device ID; 0 stands for every chip that has no entry of its own
  std::string folder;

  std::string name_for(std::string_view object) const {
    return std::string(object).insert(object.rfind('/') + 1, folder + "/");
  }
  auto operator<=>(const Variant&) const = default;
};

// The names of a bundle's objects or of its members, sorted, and the choice among them for a GPU.
class ObjectDirectory {
 public:
  virtual ~ObjectDirectory() = default;

  virtual uint64_t size() const = 0;
  virtual void for_each(const std::function<void(const ObjectEntry&)>& visit) const = 0;
  virtual std::vector<TargetId> target_ids() const = 0;
  virtual std::vector<Variant> variants() const = 0;

  // Of the objects with this name, the one that best suits the GPU, or just its frame.
  std::optional<ObjectEntry> choose(const Gpu& gpu, std::string_view name) const;
  std::optional<uint64_t> find(const Gpu& gpu, std::string_view name) const;

 private:
  virtual std::optional<ObjectEntry> find_exactly(const TargetId& device,
                                                  std::string_view name) const = 0;
};

struct FrameEntry {
  Bytes stored;
  uint64_t size = 0;             // of the object
  std::optional<uint64_t> base;  // an earlier frame, which decoding this one needs
  uint64_t checksum = 0;         // of the object
  Codec codec = Codec::zstd;
  uint64_t model = 0;  // of a patch
};

// Decodes objects.
class FrameReader {
 public:
  virtual ~FrameReader() = default;

  virtual uint64_t size() const = 0;
  virtual FrameEntry entry(uint64_t frame) const = 0;

  // Fills entry(frame).size bytes. If they fail their checksum it clears them, and throws.
  virtual void read_into(uint64_t frame, char* out) const = 0;
  std::string read(uint64_t frame) const;

  // Checks the stored bytes themselves, of which a decoder may ignore a few.
  virtual void verify_stored_bytes() const = 0;

  virtual BaseCache& cache() const = 0;
  virtual uint64_t frames_decoded() const = 0;
};

}  // namespace kb
