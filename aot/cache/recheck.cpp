#include "aot/cache/recheck.h"

#include "aot/cache/last_use.h"
#include "support/host/files.h"
#include "support/text.h"

namespace aot {

using kb::Question;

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
    case Question::cache_entry:
      return was_true ? has_same_contents(observation) : !kb::read_file(path);
    case Question::output:
    case Question::modules:
      break;
  }
  return false;
}

bool Rechecker::has_same_contents(kb::Observation& file) {
  const bool is_entry = file.question == Question::cache_entry;
  if (!is_entry) stamper_.refresh(file.path);
  std::optional<struct stat> status = stamper_.status_of(file.path);
  if (!status) return false;
  if (file.stamp == 0 || kb::stamp_of(*status) != file.stamp) {
    // Mapped, since a prebuilt library may be larger than memory.
    if (kb::summary_of(kb::MappedFile(file.path).bytes()) != file.answer) return false;
    renew(file, is_entry || stamper_.is_settled(file.path, *status) ? kb::stamp_of(*status) : 0);
  }
  if (is_entry && mark_used(file.path, *status)) {
    status = stamper_.status_of(file.path);
    renew(file, status ? kb::stamp_of(*status) : 0);
  }
  return true;
}

void Rechecker::renew(kb::Observation& file, uint64_t stamp) {
  has_renewed_stamps_ |= stamp != file.stamp;
  file.stamp = stamp;
}

}  // namespace aot
