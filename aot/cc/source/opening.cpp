#include "aot/cc/source/opening.h"

#include <array>

#include "aot/cache/includes.h"
#include "aot/cc/source/preprocessed.h"
#include "support/checksum.h"
#include "support/host/files.h"

namespace aot::cc {
namespace {

using Names = std::vector<std::string>;

// An include folder that has one of these is that library's.
constexpr std::array landmarks = {"/hip/hip_runtime.h", "/torch/csrc/api/include/torch/version.h",
                                  "/pybind11/pybind11.h", "/patchlevel.h"};

// Such a folder may hold other libraries too, as ROCm's holds CK.
bool names_a_library_header(std::string_view name) {
  const std::string_view folder = name.substr(0, name.find('/') + 1);
  return folder.empty() || folder == "sys/" || folder == "hip/" || folder == "ATen/" ||
         folder == "c10/" || folder == "torch/" || folder == "pybind11/";
}

std::string word_after_directive(std::string_view line) {
  Tokens tokens(line.substr(line.find(' ')));
  return std::string(tokens.next());
}

// Follows the lines until the project's own code starts.
class Reader {
 public:
  Reader(const Names& search_path, Names system_folders) : libraries_(std::move(system_folders)) {
    for (const std::string& folder : search_path) {
      const auto has = [&](const char* landmark) { return kb::is_file(folder + landmark); };
      if (folder.starts_with('/') && std::ranges::any_of(landmarks, has))
        libraries_.push_back(folder);
    }
    // conda-forge's clang names its C++ library's folder with a slash at the end.
    for (std::string& folder : libraries_) folder.erase(folder.find_last_not_of('/') + 1);
  }

  bool take(const Line& line) {
    if (depth_in_header_ > 0) return take_in_header(line);
    if (line.kind == Line::Kind::code) return false;
    if (line.kind == Line::Kind::include) header_ = header_in(line.text);
    if (line.kind == Line::Kind::macro && place_ != "<built-in>")
      (place_ == "<command line>" ? command_line : pending_).push_back(line.text);
    if (line.kind == Line::Kind::returns) place_ = line.file();
    if (line.kind != Line::Kind::enters) return true;

    const std::string file = line.file();
    is_forced_ = place_ == "<built-in>" && !file.starts_with('<');
    if (is_library_file(file) && (is_forced_ || names_a_library_header(header_))) {
      header_start_ = line.text.data();
      return take_in_header(line);
    }
    place_ = file;
    has_forced_own_header = is_forced_;
    return !is_forced_;
  }

  bool is_library_file(const std::string& file) const {
    return std::ranges::any_of(
        libraries_, [&](const std::string& folder) { return kb::is_within(file, folder); });
  }

  bool has_forced_own_header = false;
  std::vector<std::string_view> command_line;  // its macros
  Names lines;                                 // macros and includes
  Names files;
  size_t code_size = 0;
  Fields digests;

 private:
  static std::string header_in(std::string_view line) {
    return Tokens(line.substr(line.find(' '))).include().name;
  }

  // A header counts once it has ended, with no file of the project in it.
  bool take_in_header(const Line& line) {
    if (line.kind == Line::Kind::code) header_code_size_ += line.text.size() + 1;
    if (line.kind == Line::Kind::enters) {
      ++depth_in_header_;
      if (is_library_file(header_files_.emplace_back(line.file()))) return true;
      has_forced_own_header = is_forced_;
      return false;
    }
    if (line.kind != Line::Kind::returns || --depth_in_header_ > 0) return true;
    digests.add(kb::checksum({header_start_, line.text.begin()}));
    code_size += std::exchange(header_code_size_, 0);
    std::ranges::move(std::exchange(header_files_, {}), std::back_inserter(files));
    if (is_forced_) return true;
    lines.insert(lines.end(), pending_.begin(), pending_.end());
    pending_.clear();
    lines.push_back("#include <" + header_ + ">");
    return true;
  }

  Names libraries_;
  std::string place_;
  std::vector<std::string_view> pending_;  // the macros since the last header
  std::string header_;                     // as the last #include names it
  bool is_forced_ = false;
  int depth_in_header_ = 0;
  const char* header_start_ = nullptr;
  size_t header_code_size_ = 0;
  Names header_files_;
};

std::set<std::string_view> outermost_namespaces(std::string_view code) {
  std::set<std::string_view> names;
  int depth = 0;
  std::string_view two_before;
  std::string_view before;
  Tokens tokens(code);
  for (std::string_view token; !(token = tokens.next()).empty();) {
    depth += token == "{" ? 1 : token == "}" ? -1 : 0;
    if (depth == 0 && before == "namespace" && two_before != "using") names.insert(token);
    two_before = std::exchange(before, token);
  }
  return names;
}

// The headers' templates are instantiated with them, and so would miss an overload that the project
// adds to one of their namespaces.
std::string shared_namespace(std::string_view preprocessed, std::string_view library_code,
                             const Reader& reader) {
  std::string own_code;
  bool is_own = true;
  for_each_line(preprocessed, [&](const Line& line) {
    if (line.kind == Line::Kind::enters || line.kind == Line::Kind::returns)
      is_own = !reader.is_library_file(line.file());
    if (line.kind == Line::Kind::code && is_own) own_code.append(line.text) += '\n';
    return true;
  });
  const std::set<std::string_view> own = outermost_namespaces(own_code);
  if (own.empty()) return "";
  for (const std::string_view name : outermost_namespaces(library_code)) {
    if (own.contains(name) && name != "{") return std::string(name);
  }
  return "";
}

}  // namespace

Opening find_opening(std::string_view preprocessed, std::string_view code, const Names& search_path,
                     const Names& system_folders) {
  Reader reader(search_path, system_folders);
  for_each_line(preprocessed, [&](const Line& line) { return reader.take(line); });
  if (reader.has_forced_own_header) return {"a header of the project comes first, by -include"};
  if (reader.files.empty()) return {"it opens with no library's header"};
  const std::string shared =
      shared_namespace(preprocessed, code.substr(0, reader.code_size), reader);
  if (!shared.empty()) return {"it adds to the namespace " + shared};

  // Units that differ only in macros that the headers never mention can share them.
  std::set<std::string, std::less<>> idle;
  for (const std::string_view line : reader.command_line) idle.insert(word_after_directive(line));
  for (const std::string& line : reader.lines) {
    if (!line.starts_with("#include")) idle.insert(word_after_directive(line));
  }
  std::set<std::string> used;
  for (const std::string& file : std::set(reader.files.begin(), reader.files.end())) {
    if (!idle.empty()) take_used_names(kb::read_file(file).value_or(""), idle, used);
  }

  Opening opening = {.files = std::move(reader.files), .code_size = reader.code_size};
  for (const std::string& line : reader.lines) {
    if (line.starts_with("#include") || !idle.contains(word_after_directive(line)))
      opening.text += line + "\n";
  }
  for (const std::string_view line : reader.command_line) {
    if (!idle.contains(word_after_directive(line))) continue;
    opening.idle_macros.insert(word_after_directive(line));
    opening.idle_definitions.append(line) += '\n';
  }
  opening.id = Fields(opening.text, reader.digests.bytes()).id();
  return opening;
}

bool specializes_twice_inside_a_class(std::string_view code) {
  struct Scope {
    bool is_namespace = true;
    int specializations = 0;
  };
  std::vector<Scope> scopes(1);
  bool opens_namespace = false;
  std::string_view two_before;
  std::string_view before;
  Tokens tokens(code);
  for (std::string_view token; !(token = tokens.next()).empty();) {
    const bool specializes = token == ">" && before == "<" && two_before == "template";
    if (specializes && !scopes.back().is_namespace && ++scopes.back().specializations > 1)
      return true;
    if (token == "{") scopes.push_back({opens_namespace || two_before == "extern"});
    if (token == "}" && scopes.size() > 1) scopes.pop_back();
    opens_namespace = token == "namespace" || (opens_namespace && token != "{" && token != ";");
    two_before = std::exchange(before, token);
  }
  return false;
}

}  // namespace aot::cc
