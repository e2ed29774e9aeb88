#include "aot/cache/named_files.h"

#include <filesystem>
#include <set>

#include <llvm/Support/CommandLine.h>
#include <llvm/Support/ConvertUTF.h>
#include <llvm/Support/StringSaver.h>
#include <re2/re2.h>

#include "support/host/files.h"
#include "support/host/regex.h"

namespace aot {
namespace {

using Names = std::vector<std::string>;

constexpr size_t max_flag_file_bytes = 1 << 20;

// Their values are text, an output, a header that the depfile lists, or the home of tools and
// libraries that the driver's steps name one by one.
const std::string harmless =
    "-[DUox]|--(un)?define-macro|--?include|--?imacros|--pre-include|-main-file-name|"
    "-dependency-file|-MT|-f[a-z]+-(prefix-map|compilation-dir)|--(rocm|hip)(-device-lib)?-path|"
    "--hip-device-lib|--gcc-(toolchain|install-dir)|--sysroot|-resource-dir";

bool is_harmless(std::string_view flag) {
  static const RE2 joined("(?s)-[DU].*|-W[^,]*|(" + harmless + ")=.*");
  return RE2::FullMatch(kb::piece(flag), joined);
}

bool has_harmless_value(std::string_view flag) {
  static const RE2 separate(harmless);
  return RE2::FullMatch(kb::piece(flag), separate);
}

// "-Wl,--script=a.lds,@b" gives "a.lds" and "b", among others.
std::set<std::string> names_in(std::string_view word) {
  static const RE2 prefix("^(@|-[BFILT]|-isystem|-iquote|-idirafter)?(<CFGDIR>/?)?");
  std::vector<std::string_view> parts = kb::split(word, ",;() \t");
  parts.push_back(word);
  std::set<std::string> names;
  for (const std::string_view part : parts) {
    if (is_harmless(part)) continue;
    for (size_t start = 0; start < part.size();) {
      std::string name(part.substr(start));
      RE2::Replace(&name, prefix, "");
      if (!name.empty() && (!name.starts_with('-') || part[start] == '@')) names.insert(name);
      start = std::min(part.find_first_of("=:", start), part.size()) + 1;
    }
  }
  return names;
}

class Scan {
 public:
  Scan(std::string root, Names config_folders, std::optional<std::string> scratch)
      : root_(std::move(root)),
        config_folders_(std::move(config_folders)),
        scratch_(std::move(scratch)) {}

  void add_words(std::span<const std::string> words, std::string_view own_folder) {
    for (size_t i = 0; i < words.size(); ++i) {
      if (has_harmless_value(words[i])) {
        ++i;
      } else if (!is_harmless(words[i])) {
        for (const std::string& name : names_in(words[i])) {
          add_path(kb::path_from(own_folder, name));
          add_path(name);
          if (!words[i].starts_with("--config=") && (i == 0 || words[i - 1] != "--config"))
            continue;
          for (const std::string& folder : config_folders_) add_path(kb::path_from(folder, name));
        }
      }
    }
  }

  Reads reads;

 private:
  void add_path(const std::string& path) {
    if (!seen_.insert(path).second || (scratch_ && path.starts_with(*scratch_))) return;
    std::error_code absent;
    const auto status = std::filesystem::status(kb::path_from(root_, path), absent);
    if (is_regular_file(status)) {
      add_file(path);
    } else if (scratch_) {
      return;
    } else if (!exists(status)) {
      reads.missing.push_back(path);
    } else if (is_directory(status)) {
      reads.named_folders.push_back(path);
    } else if (path != "/dev/null") {
      reads.unknowns.push_back("a flag names " + path + ", which is no plain file");
    }
  }

  void add_file(const std::string& path) {
    reads.opaque_files.push_back(path);
    if (!scanned_.insert(kb::real_path(kb::path_from(root_, path))).second) return;
    const std::string text = kb::first_bytes(kb::path_from(root_, path), max_flag_file_bytes + 1);
    const bool is_text = text.find('\0') == std::string::npos;
    const bool is_plugin = !is_text && kb::name_of(path).find(".so") != std::string_view::npos;
    if (is_plugin || text.starts_with("!<thin>") ||
        (is_text && text.size() > max_flag_file_bytes) ||
        llvm::hasUTF16ByteOrderMark({text.data(), text.size()})) {
      reads.unknowns.push_back("a flag names " + path + ", which may bring in other files");
    } else if (is_text) {
      add_words(split_words(text), kb::folder_of(path));
    }
  }

  std::string root_;
  Names config_folders_;
  std::optional<std::string> scratch_;  // set for a driver's step
  std::set<std::string> seen_;
  std::set<std::string> scanned_;  // by real path, since a file may name itself
};

}  // namespace

Reads files_named_by_flags(std::span<const std::string> flags, const std::string& root,
                           const Names& config_folders) {
  Scan scan(root, config_folders, std::nullopt);
  scan.add_words(flags, "");
  return std::move(scan.reads);
}

Reads files_named_by_step(std::span<const std::string> flags, const std::string& root,
                          const std::string& scratch) {
  Scan scan(root, {}, scratch);
  scan.add_words(flags, "");
  return std::move(scan.reads);
}

Names split_words(std::string_view text) {
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  llvm::BumpPtrAllocator allocator;
  llvm::StringSaver saver(allocator);
  llvm::SmallVector<const char*> words;
  llvm::cl::tokenizeConfigFile(text, saver, words);
  return {words.begin(), words.end()};
}

}  // namespace aot
