#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "loader/format/v1/index.h"
#include "loader/gpu/target.h"

namespace kb {

struct ObjectEntry {
  std::string name;
  TargetId target;
  uint64_t frame = 0;
  bool is_listed = false;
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

// The names of a bundle's objects, sorted, and the choice among them for a GPU.
class ObjectDirectory {
 public:
  ObjectDirectory(const Index& index, const Grid::Row& root);

  uint64_t size() const { return objects_.size(); }
  void for_each(const std::function<void(const ObjectEntry&)>& visit) const;
  std::vector<TargetId> target_ids() const;
  std::vector<Variant> variants() const;

  // The frame of the object with this name that best suits the GPU.
  std::optional<uint64_t> find(const Gpu& gpu, std::string_view name) const;

 private:
  std::optional<uint64_t> find_exactly(const TargetId& device, std::string_view name) const;
  void advance(std::string& name, uint64_t object) const;
  TargetId target_id(uint64_t position) const;

  const Index* index_;
  Grid objects_;
  Grid target_ids_;
  Grid variants_;
};

}  // namespace kb
