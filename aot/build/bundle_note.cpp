#include "aot/build/bundle_note.h"

#include <fcntl.h>

#include "aot/cache/inputs.h"
#include "bundler/write/writer.h"
#include "support/host/files.h"
#include "support/host/transcript.h"

namespace aot {

Id own_program_id(const Store& store) {
  const kb::Unnoted unnoted;
  return content_id(store, "/proc/self/exe");
}

// Another build of this program may pack otherwise.
BundleNote::BundleNote(const Store& store, const bundler::Contents& contents)
    : store_(store),
      id_(Fields("bundle", own_program_id(store), bundler::fingerprint(contents)).id()) {}

std::optional<uint64_t> BundleNote::reuse(const std::string& path) const {
  const std::optional<std::string> note = store_.read(Store::EntryKind::notes, id_);
  const std::optional<uint64_t> size = note ? keep_output(path, *note) : std::nullopt;
  if (size) kb::note(kb::Question::output, path, *note);
  return size;
}

void BundleNote::remember(const std::string& path, const kb::AtomicFile& written) const {
  const kb::MappedFile file(path);
  // Another build may have put its own bundle there since.
  if (!written.is_in_place()) return;
  const std::string summary = kb::summary_of(file.bytes());
  store_.write(Store::EntryKind::notes, id_, summary);
  kb::note(kb::Question::output, path, summary);
}

std::optional<uint64_t> keep_output(const std::string& path, std::string_view summary) {
  const kb::Unnoted unnoted;
  if (!kb::is_file(path) || access(path.c_str(), R_OK) != 0) return std::nullopt;
  const kb::MappedFile file(path);
  // The new mtime is for make, which would otherwise run us again and again.
  if (kb::summary_of(file.bytes()) != summary ||
      utimensat(AT_FDCWD, path.c_str(), nullptr, 0) != 0) {
    return std::nullopt;
  }
  return file.bytes().size();
}

}  // namespace aot
