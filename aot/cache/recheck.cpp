#include "aot/cache/recheck.h"

#include "aot/cache/last_use.h"
#include "support/host/files.h"
#include "support/text.h"

namespace aot {

using kb::Question;

namespace {

// What a full build would read is read again, since a write through a mapping may leave the ctime
// as it was. It is mapped, since a prebuilt library may be larger than memory.
bool has_same_contents(const kb::Observation& file) {
  return kb::is_file(file.path) && kb::summary_of(kb::MappedFile(file.path).bytes()) == file.answer;
}

}  // namespace

bool Rechecker::holds(kb::Observation& observation) {
  const auto& [question, path, detail, answer, stamp] = observation;
  const bool was_true = !answer.empty();
  switch (question) {
    case Question::exists:
      return kb::path_exists(path) == was_true;
    case Question::is_file:
      return kb::is_file(path) == was_true;
    case Question::is_folder:
      return kb::is_folder(path) == was_true;
    case Question::is_program:
      return kb::is_program(path) == was_true;
    case Question::real_path:
      return kb::real_path(path) == answer;
    case Question::entries:
      return kb::summary_of_list(kb::entries_of(path)) == answer;
    case Question::same_file:
      return kb::is_same_file(path, detail) == was_true;
    case Question::first_bytes: {
      const std::optional<uint16_t> count = kb::parse_integer<uint16_t>(detail);
      return count && kb::first_bytes(path, *count) == answer;
    }
    case Question::glob:
      return kb::summary_of_list(finders_.try_emplace(path, path).first->second.find(detail)) ==
             answer;
    case Question::stamp: {
      const std::optional<struct stat> status = stamper_.status_of(path);
      return status && kb::stamp_of(*status) == stamp;
    }
    case Question::contents:
      return was_true ? has_same_contents(observation) : !kb::read_file(path);
    case Question::cache_entry:
      return was_true ? is_same_entry(observation) : !kb::read_file(path);
    case Question::output:
    case Question::modules:
      break;
  }
  return false;
}

bool Rechecker::is_same_entry(kb::Observation& file) {
  std::optional<struct stat> status = stamper_.status_of(file.path);
  if (!status) return false;
  if (kb::stamp_of(*status) != file.stamp && !has_same_contents(file)) return false;
  if (mark_used(file.path, *status)) status = stamper_.status_of(file.path);
  const uint64_t stamp = status ? kb::stamp_of(*status) : 0;
  has_renewed_stamps_ |= stamp != file.stamp;
  file.stamp = stamp;
  return true;
}

}  // namespace aot
