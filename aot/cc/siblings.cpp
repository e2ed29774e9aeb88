#include "aot/cc/siblings.h"

#include "support/host/file_lock.h"
#include "support/host/files.h"

namespace aot::cc {

Siblings::Siblings(const Store& store, const std::string& project)
    : store_(store),
      project_(Fields("siblings", project).id()),
      lock_(kb::lock_file(store.folder() + "/tmp/lock-" + project_)),
      index_(store.read_index(project_)) {}

Id Siblings::note_of(const std::string& output) const { return Fields(project_, output).id(); }

std::vector<Sibling> Siblings::of(const Sibling& unit) const {
  std::set<Id> notes;
  for (const std::string& kernel : unit.kernels) {
    for (size_t at = 0; (at = index_.find(kernel + " ", at)) != std::string::npos; ++at)
      notes.insert(index_.substr(at + kernel.size() + 1, id_size));
  }
  notes.erase(note_of(unit.output));
  std::vector<Sibling> siblings;
  for (const Id& note : notes) {
    const std::string bytes = store_.read(Store::EntryKind::notes, note).value_or("");
    FieldReader fields(bytes);
    Sibling other = {std::string(fields.text()), fields.set(),  fields.set(), fields.set(),
                     std::string(fields.text()), fields.list(), fields.list()};
    const auto is_shared = [&](const std::string& kernel) { return unit.kernels.contains(kernel); };
    if (std::ranges::any_of(other.kernels, is_shared) && kb::is_file(other.output))
      siblings.push_back(std::move(other));
  }
  return siblings;
}

void Siblings::add(const Sibling& unit) const {
  const Id note = note_of(unit.output);
  const Fields fields(unit.output, unit.kernels, unit.built, unit.skipped, unit.folder,
                      unit.command, unit.variables);
  store_.write(Store::EntryKind::notes, note, fields.bytes());
  std::string lines;
  for (const std::string& kernel : unit.kernels) {
    const std::string line = (kernel + " ").append(note) + "\n";
    if (!kb::mentions(index_, line)) lines += line;
  }
  if (!lines.empty()) store_.append_to_index(project_, lines);
}

}  // namespace aot::cc
