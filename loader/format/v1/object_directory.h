#pragma once

#include "loader/format/model/objects.h"
#include "loader/format/v1/index.h"

namespace kb::v1 {

// Each name is stored as its difference from the one before.
class GridDirectory final : public ObjectDirectory {
 public:
  GridDirectory(const Index& index, const Grid::Row& root, size_t column);

  uint64_t size() const override { return objects_.size(); }
  void for_each(const std::function<void(const ObjectEntry&)>& visit) const override;
  std::vector<TargetId> target_ids() const override;
  std::vector<Variant> variants() const override;

 private:
  std::optional<ObjectEntry> find_exactly(const TargetId& device,
                                          std::string_view name) const override;
  void advance(std::string& name, uint64_t object) const;
  ObjectEntry entry(uint64_t object, const std::string& name) const;
  TargetId target_id(uint64_t position) const;

  const Index* index_;
  bool holds_members_;
  Grid objects_;
  Grid target_ids_;
  Grid variants_;
};

}  // namespace kb::v1
