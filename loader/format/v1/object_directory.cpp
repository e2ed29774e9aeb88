#include "loader/format/v1/object_directory.h"

namespace kb {

using layout::name_restart_interval;
using layout::Objects;

ObjectDirectory::ObjectDirectory(const Index& index, const Grid::Row& root)
    : index_(&index),
      objects_(root.grid(layout::Root::objects, Objects::count)),
      target_ids_(root.grid(layout::Root::target_ids, layout::TargetIds::count)),
      variants_(root.grid(layout::Root::variants, layout::Variants::count)) {}

// Turns the name of the object before `object` into its own.
void ObjectDirectory::advance(std::string& name, uint64_t object) const {
  if (object % name_restart_interval == 0) name.clear();
  const Grid::Row row = objects_[object];
  const size_t front = row.at_most(Objects::kept_front, name.size());
  const size_t back = row.at_most(Objects::kept_back, name.size() - front);
  name.replace(front, name.size() - front - back, row.text(Objects::middle));
  if (name.size() > layout::max_name_size) index_->damaged("an object's name is too long");
}

TargetId ObjectDirectory::target_id(uint64_t position) const {
  const Grid::Row row = target_ids_[position];
  return {row.copy_of_text(layout::TargetIds::arch, layout::max_arch_size),
          row.at_most(layout::TargetIds::sramecc, Feature::on),
          row.at_most(layout::TargetIds::xnack, Feature::on)};
}

void ObjectDirectory::for_each(const std::function<void(const ObjectEntry&)>& visit) const {
  ObjectEntry entry;
  for (uint64_t object = 0; object < objects_.size(); ++object) {
    advance(entry.name, object);
    entry.target = target_id(objects_[object][Objects::target_id]);
    entry.frame = objects_[object][Objects::frame];
    entry.is_listed = objects_[object][Objects::is_listed] != 0;
    visit(entry);
  }
}

std::vector<TargetId> ObjectDirectory::target_ids() const {
  std::vector<TargetId> ids;
  while (ids.size() < target_ids_.size()) ids.push_back(target_id(ids.size()));
  return ids;
}

std::vector<Variant> ObjectDirectory::variants() const {
  std::vector<Variant> variants;
  for (const Grid::Row row : variants_) {
    variants.push_back({row.copy_of_text(layout::Variants::arch, layout::max_arch_size),
                        row.at_most(layout::Variants::chip, UINT32_MAX),
                        row.copy_of_text(layout::Variants::folder, layout::max_name_size)});
  }
  return variants;
}

std::optional<uint64_t> ObjectDirectory::find(const Gpu& gpu, std::string_view name) const {
  if (const auto frame = find_exactly(gpu.id, name)) return frame;

  // Sorted by chip, so an entry for the GPU's own chip comes after the one for all others.
  std::string own_name;
  for (const Variant& variant : variants()) {
    const bool fits = variant.chip == 0 || variant.chip == gpu.chip;
    if (fits && variant.arch == gpu.id.arch) own_name = variant.name_for(name);
  }
  return own_name.empty() ? std::nullopt : find_exactly(gpu.id, own_name);
}

std::optional<uint64_t> ObjectDirectory::find_exactly(const TargetId& device,
                                                      std::string_view name) const {
  const uint64_t restarts = (objects_.size() + name_restart_interval - 1) / name_restart_interval;
  const uint64_t after = first_not(restarts, [&](uint64_t restart) {
    return objects_[restart * name_restart_interval].text(Objects::middle) < name;
  });

  std::optional<uint64_t> frame;
  std::optional<int> best;
  std::string current;
  for (uint64_t object = after == 0 ? 0 : (after - 1) * name_restart_interval;
       object < objects_.size(); ++object) {
    advance(current, object);
    const int order = current.compare(name);
    if (order > 0) break;
    if (order < 0) continue;
    const Grid::Row row = objects_[object];
    if (const auto score = suitability(target_id(row[Objects::target_id]), device); score > best) {
      best = score;
      frame = row[Objects::frame];
    }
  }
  return frame;
}

}  // namespace kb
