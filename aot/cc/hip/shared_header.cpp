#include "aot/cc/hip/shared_header.h"

#include <fcntl.h>

#include <filesystem>

#include "aot/cc/source/opening.h"
#include "aot/cc/source/warnings.h"
#include "aot/toolchain/hip_install.h"
#include "support/host/atomic_file.h"
#include "support/host/file_lock.h"
#include "support/host/files.h"

namespace aot::cc {
namespace {

constexpr auto unsynced = kb::AtomicFile::Durability::unsynced;

// Making a header for so much code adds little to its first unit. A smaller one waits for a second.
constexpr size_t heavy_code = 4 << 20;
constexpr uint64_t max_kept_bytes = uint64_t{4} << 30;  // PyTorch's takes 190 MB for each pass

// The driver gives each -D and -U a word of its own.
Arguments without_macros(const Arguments& step, const std::set<std::string>& names) {
  Arguments kept;
  for (size_t i = 0; i < step.size(); ++i) {
    const bool sets_one = (step[i] == "-D" || step[i] == "-U") &&
                          names.contains(step[i + 1].substr(0, step[i + 1].find_first_of("=(")));
    sets_one ? void(++i) : kept.push_back(step[i]);
  }
  return kept;
}

Id header_id(Arguments step, const Opening& opening, const Store& store) {
  Fields fields(opening.id);
  for (const std::string& file : files_of_program(step.front()))
    fields.add(content_id(store, file));
  // Clang refuses a header if one of its files has another size, if only by a comment.
  for (const std::string& file : opening.files) {
    std::error_code gone;
    fields.add(std::filesystem::file_size(file, gone));
  }
  step.pop_back();
  remove_search_path(step);
  remove_flags(step, {"-o ", "-main-file-name ", "-mllvm ", "-fcuda-include-gpubinary ",
                      "-cuid=", "-fdebug-compilation-dir=", "-fcoverage-compilation-dir="});
  fields.add(step);
  return fields.id();
}

// The unit is read from its start after the headers, when they have set their macros already.
bool changes_no_token(Workspace& workspace, const Arguments& step, const Opening& opening,
                      const Preprocessed& unit) {
  const std::string header = workspace.scratch("opening.h");
  const std::string output = workspace.scratch("opened.ii");
  kb::write_file(header, opening.text + opening.idle_definitions, unsynced);
  const bool ran = workspace.run(with_action(step, "-E", output, {"-include", header})).ok();
  const std::string text = kb::read_file(output).value_or("");
  unlink(output.c_str());
  std::string_view rest = unit.code;
  bool is_same = ran;
  for_each_line(text, [&](const Line& line) {
    if (line.kind != Line::Kind::code) return true;
    is_same &= rest.starts_with(line.text) && rest.substr(line.text.size()).starts_with('\n');
    if (is_same) rest.remove_prefix(line.text.size() + 1);
    return is_same;
  });
  return is_same && rest.empty();
}

}  // namespace

std::optional<SharedHeader> SharedHeader::plan(Workspace& workspace, const Pass& pass,
                                               std::string_view text, const Preprocessed& unit) {
  if (!workspace.settings.use_pch || !workspace.takes_shortcuts) return std::nullopt;
  const auto none = [&](const std::string& reason) {
    workspace.journal.add({Event::Kind::header, Event::Outcome::skipped, pass.name, reason});
    return std::nullopt;
  };
  const Arguments& step = pass.steps.front();
  if (has_debug_info(step)) return none("they would change the order of the debug information");
  Opening opening = find_opening(text, unit.code, ordered_search_path(step), system_folders(step));
  if (!opening.obstacle.empty()) return none(opening.obstacle);

  SharedHeader header;
  header.step_ = without_macros(step, opening.idle_macros);
  header.folder_ = workspace.store.path(Store::EntryKind::headers,
                                        header_id(header.step_, opening, workspace.store));
  const bool is_new = std::filesystem::create_directories(header.folder_);
  utimensat(AT_FDCWD, header.folder_.c_str(), nullptr, 0);
  if (is_new && opening.code_size < heavy_code) return none("no other unit has had them yet");
  if (kb::is_file(header.folder_ + "/rejected"))
    return none("a unit has fared otherwise with them");
  if (!kb::is_file(header.path()) &&
      specializes_twice_inside_a_class(std::string_view(unit.code).substr(0, opening.code_size))) {
    return none("they specialize a template twice inside a class");
  }
  if (!changes_no_token(workspace, header.step_, opening, unit))
    return none("the unit would read differently after them");
  header.text_ = std::move(opening.text);
  header.files_ = std::move(opening.files);
  return header;
}

// Clang does not notice all damage to one.
bool SharedHeader::is_whole(const Store& store) const {
  const std::optional<std::string> expected = kb::read_file(folder_ + "/checksum");
  return expected && *expected == content_id(store, path());
}

bool SharedHeader::make(Workspace& workspace, const std::string& pass, uint64_t memory) const try {
  if (is_whole(workspace.store)) return true;
  const kb::Descriptor lock = kb::lock_file(folder_ + "/lock");
  if (kb::is_file(folder_ + "/rejected")) return false;
  if (is_whole(workspace.store)) return true;

  const Pool::Lease lease = workspace.pool.take(memory);
  const Seconds start = steady_time();
  const std::string made = workspace.scratch("headers.pch");
  // Doing the libraries' instantiations once is half of the gain.
  Arguments step =
      with_action(step_, "-emit-pch", made, {"-fpch-instantiate-templates", "-fno-pch-timestamp"});
  step.back() = folder_ + "/headers.h";
  kb::write_file(step.back(), text_, unsynced);
  const kb::ProcessResult result = workspace.run(step);
  if (result.end == kb::ProcessResult::End::failed) reject();
  if (!result.ok()) return false;

  workspace.cache.recorder().check_unchanged(files_);
  kb::write_file(folder_ + "/warnings", warning_lines(result.output), unsynced);
  std::filesystem::rename(made, path());
  kb::write_file(folder_ + "/checksum", content_id(workspace.store, path()), unsynced);
  workspace.store.trim(Store::EntryKind::headers, max_kept_bytes);
  workspace.journal.add(
      {.kind = Event::Kind::header, .pass = pass, .start = start, .length = steady_time() - start});
  return true;
} catch (const std::runtime_error&) {
  return false;  // as when the disk is full
}

std::optional<std::string> SharedHeader::messages(const std::string& of_preprocessor) const {
  std::optional<std::string> own = kb::read_file(folder_ + "/warnings");
  if (own == "") return own;
  return own == warning_lines(of_preprocessor) ? std::optional(of_preprocessor) : std::nullopt;
}

void SharedHeader::reject() const {
  const kb::Descriptor mark(
      open((folder_ + "/rejected").c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666));
  unlink(path().c_str());
}

}  // namespace aot::cc
