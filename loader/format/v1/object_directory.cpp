#include "loader/format/v1/object_directory.h"

#include "loader/format/model/limits.h"

namespace kb::v1 {

using layout::name_restart_interval;
using layout::Objects;

GridDirectory::GridDirectory(const Index& index, const Grid::Row& root, size_t column)
    : index_(&index),
      holds_members_(column == layout::RootMembers::members),
      objects_(root.grid(column, Objects::count)),
      target_ids_(root.grid(layout::Root::target_ids, layout::TargetIds::count)),
      variants_(root.grid(layout::Root::variants, layout::Variants::count)) {}

// Turns the name of the object before `object` into its own.
void GridDirectory::advance(std::string& name, uint64_t object) const {
  if (object % name_restart_interval == 0) name.clear();
  const Grid::Row row = objects_[object];
  const size_t front = row.at_most(Objects::kept_front, name.size());
  const size_t back = row.at_most(Objects::kept_back, name.size() - front);
  name.replace(front, name.size() - front - back, row.text(Objects::middle));
  if (name.size() > max_name_size) index_->damaged("an object's name is too long");
}

TargetId GridDirectory::target_id(uint64_t position) const {
  const Grid::Row row = target_ids_[position];
  return {row.copy_of_text(layout::TargetIds::arch, max_arch_size),
          row.at_most(layout::TargetIds::sramecc, Feature::on),
          row.at_most(layout::TargetIds::xnack, Feature::on)};
}

ObjectEntry GridDirectory::entry(uint64_t object, const std::string& name) const {
  const Grid::Row row = objects_[object];
  return {name, target_id(row[Objects::target_id]), row[Objects::frame],
          row[Objects::is_listed] != 0, holds_members_};
}

void GridDirectory::for_each(const std::function<void(const ObjectEntry&)>& visit) const {
  std::string name;
  for (uint64_t object = 0; object < objects_.size(); ++object) {
    advance(name, object);
    visit(entry(object, name));
  }
}

std::vector<TargetId> GridDirectory::target_ids() const {
  std::vector<TargetId> ids;
  while (ids.size() < target_ids_.size()) ids.push_back(target_id(ids.size()));
  return ids;
}

std::vector<Variant> GridDirectory::variants() const {
  std::vector<Variant> variants;
  for (const Grid::Row row : variants_) {
    variants.push_back({row.copy_of_text(layout::Variants::arch, max_arch_size),
                        row.at_most(layout::Variants::chip, UINT32_MAX),
                        row.copy_of_text(layout::Variants::folder, max_name_size)});
  }
  return variants;
}

std::optional<ObjectEntry> GridDirectory::find_exactly(const TargetId& device,
                                                       std::string_view name) const {
  const uint64_t restarts = (objects_.size() + name_restart_interval - 1) / name_restart_interval;
  const uint64_t after = first_not(restarts, [&](uint64_t restart) {
    return objects_[restart * name_restart_interval].text(Objects::middle) < name;
  });

  std::optional<ObjectEntry> chosen;
  std::optional<int> best;
  std::string current;
  for (uint64_t object = after == 0 ? 0 : (after - 1) * name_restart_interval;
       object < objects_.size(); ++object) {
    advance(current, object);
    const int order = current.compare(name);
    if (order > 0) break;
    if (order < 0) continue;
    ObjectEntry candidate = entry(object, current);
    if (const auto score = suitability(candidate.target, device); score > best) {
      best = score;
      chosen = std::move(candidate);
    }
  }
  return chosen;
}

}  // namespace kb::v1
