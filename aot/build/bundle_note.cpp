#include "aot/build/bundle_note.h"

#include <fcntl.h>

#include "aot/cache/inputs.h"
#include "bundler/write/writer.h"
#include "support/checksum.h"
#include "support/host/files.h"

namespace aot {
namespace {

std::string summary_of(kb::Bytes bundle) {
  return Fields(bundle.size(), kb::checksum(bundle)).bytes();
}

}  // namespace

// Another build of this program may pack otherwise.
BundleNote::BundleNote(const Store& store, const bundler::Contents& contents)
    : store_(store),
      id_(Fields("bundle", content_id(store, "/proc/self/exe"), bundler::fingerprint(contents))
              .id()) {}

std::optional<uint64_t> BundleNote::reuse(const std::string& path) const {
  const std::optional<std::string> note = store_.read(Store::EntryKind::notes, id_);
  if (!note || !kb::is_file(path) || access(path.c_str(), R_OK) != 0) return std::nullopt;
  const kb::MappedFile file(path);
  // The new mtime is for make, which would otherwise run us again and again.
  if (summary_of(file.bytes()) != *note || utimensat(AT_FDCWD, path.c_str(), nullptr, 0) != 0) {
    return std::nullopt;
  }
  return file.bytes().size();
}

void BundleNote::remember(const std::string& path, const kb::AtomicFile& written) const {
  const kb::MappedFile file(path);
  // Another build may have put its own bundle there since.
  if (!written.is_in_place()) return;
  store_.write(Store::EntryKind::notes, id_, summary_of(file.bytes()));
}

}  // namespace aot
