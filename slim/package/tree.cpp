#include "slim/package/tree.h"

#include <sys/stat.h>

#include <algorithm>
#include <map>
#include <set>

#include "support/host/atomic_file.h"
#include "support/host/usage_error.h"

namespace slim {
namespace {

namespace fs = std::filesystem;

fs::path resolved(const fs::path& path) {
  std::error_code loop;
  return fs::weakly_canonical(fs::absolute(path), loop);
}

bool is_within(const fs::path& path, const fs::path& folder) {
  return !folder.empty() && std::ranges::mismatch(folder, path).in1 == folder.end();
}

// A group, and the other names of its files. A library that is opened by two names must stay one.
class Tree {
 public:
  Tree(const fs::path& top, const fs::path& stem)
      : group_{.runtime_folder = top / runtime_folder, .stem = stem} {}

  // Returns the name that the file has already, if it has one.
  std::optional<fs::path> add_file(const fs::path& source, const fs::path& name) {
    struct stat status{};
    if (stat(source.c_str(), &status) != 0) throw kb::io_error(source, "open");
    const auto [known, is_new] =
        by_inode_.try_emplace({status.st_dev, status.st_ino}, group_.members.size());
    if (is_new) group_.members.push_back({name, source, source, status.st_mode & 07777});
    Member& member = group_.members[known->second];
    // $ORIGIN is the folder of the name through which a library was loaded.
    member.folders.push_back(name.parent_path());
    if ((status.st_mode & (S_ISUID | S_ISGID)) != 0) {
      member.why_no_shim = "a setuid or setgid file may not use $ORIGIN";
    }
    return is_new ? std::nullopt : std::optional<fs::path>(member.name);
  }

  void add_symlink(const fs::path& name, const fs::path& target) { symlinks_[name] = target; }
  void add_hard_link(const fs::path& name, const fs::path& first) { hard_links_[name] = first; }
  void add_folder(const fs::path& name, fs::perms mode) { folders_[name] = mode; }

  InputReport write(const fs::path& root, const Settings& settings) const {
    InputReport report = slim_group(group_, root, settings);
    std::set<std::string> written;
    for (const FileReport& file : report.files) {
      if (file.why_unchanged.empty()) written.insert(file.path);
      report.bytes_before += file.bytes_before;
      report.bytes_after += file.bytes_after;
    }
    for (const NewFile& file : report.added) {
      written.insert(file.path);
      report.bytes_after += file.bytes;
    }
    for (const Member& member : group_.members) {
      settings.progress("copying files", &member - group_.members.data(), group_.members.size());
      if (!written.contains(member.name)) copy(member, root);
    }
    for (const auto& [name, mode] : folders_) {
      fs::create_directories(root / name);
      fs::permissions(root / name, mode | fs::perms::owner_all);
    }
    for (const auto& [name, target] : symlinks_) {
      fs::remove(root / name);
      fs::create_symlink(target, root / name);
    }
    for (const auto& [name, first] : hard_links_) {
      fs::remove(root / name);
      fs::create_hard_link(root / first, root / name);
    }
    return report;
  }

 private:
  static void copy(const Member& member, const fs::path& root) {
    kb::AtomicFile file(root / member.name);
    file.append(kb::MappedFile(member.source).bytes());
    file.set_permissions(member.permissions);
    file.commit(kb::AtomicFile::Durability::unsynced);
  }

  Group group_;
  std::map<std::pair<dev_t, ino_t>, size_t> by_inode_;
  std::map<fs::path, fs::path> symlinks_;
  std::map<fs::path, fs::path> hard_links_;
  std::map<fs::path, fs::perms> folders_;
};

// A file that is slim already brings its shim and its bundles along.
void add_runtime_files(const fs::path& input, Tree& tree) {
  std::optional<shim::Note> note;
  try {
    note = note_of(kb::MappedFile(input).bytes());
  } catch (const kb::Error&) {
    return;  // slim_group names the damage
  }
  if (!note) return;
  if (note->folder != runtime_folder) {
    throw kb::Error(input, "it is slim already, and needs " + kb::quote(note->folder) +
                               "; name the folder or the wheel that holds both");
  }
  note->parts.push_back({std::string(shim::shim_name)});
  for (const shim::Part& part : note->parts) {
    const fs::path name = runtime_folder / fs::path(part.file).filename();
    const fs::path source = fs::canonical(input).parent_path() / name;
    if (fs::exists(source) || part.arch.empty()) tree.add_file(source, name);
  }
}

void add_link(const fs::path& link, const fs::path& name, const fs::path& folder, Tree& tree,
              kb::Diagnostics& diagnostics) {
  const fs::path target = fs::read_symlink(link);
  const fs::path home = resolved(link.parent_path());
  // Where it leads in one step, which may be to another link.
  const fs::path next =
      (resolved((home / target).parent_path()) / target.filename()).lexically_normal();
  const bool stays_inside = is_within(next, resolved(folder));
  const fs::path written = (name.parent_path() / target).lexically_normal();
  // Such a link would lead to the fat file, or out of the output.
  const bool is_moved = stays_inside && (target.is_absolute() || *written.begin() != *name.begin());
  tree.add_symlink(name, is_moved ? next.lexically_relative(home) : target);
  if (!stays_inside && target.is_relative()) {
    diagnostics.warning(link, "the link leads out of the folder, and its copy may lead nowhere");
  }
  std::error_code dangling;
  if (fs::is_regular_file(link, dangling) && is_within(resolved(link), resolved(folder))) {
    tree.add_file(link, name);
  }
}

}  // namespace

fs::path name_of(const fs::path& input) {
  const fs::path normal = fs::absolute(input).lexically_normal();
  return normal.has_filename() ? normal.filename() : normal.parent_path().filename();
}

void guard_inputs(const fs::path& written, const std::vector<std::string>& inputs) {
  const fs::path output = resolved(written);
  for (const std::string& input : inputs) {
    if (!is_within(output, resolved(input)) && !is_within(resolved(input), output)) continue;
    throw kb::UsageError(written, "the output would replace or change the input " +
                                      kb::quote(input) + "; name another folder");
  }
}

InputReport slim_loose_files(std::vector<std::string> files, const fs::path& output,
                             const Settings& settings) {
  std::ranges::sort(files, {}, [](const std::string& file) {
    return std::pair(fs::is_symlink(file), name_of(file));
  });
  Tree tree("", name_of(files.front()));
  std::vector<std::string> distinct;
  for (const std::string& file : files) {
    if (const std::optional<fs::path> first = tree.add_file(file, name_of(file))) {
      tree.add_symlink(name_of(file), *first);
    } else {
      add_runtime_files(distinct.emplace_back(file), tree);
    }
  }
  InputReport report = tree.write(output, settings);
  for (const std::string& file : distinct) {
    if (std::ranges::count(report.files, name_of(file).string(), &FileReport::path) != 0) continue;
    settings.diagnostics->warning(file, "it has no GPU code to slim; copied unchanged");
  }
  return report;
}

InputReport slim_folder(const fs::path& folder, const fs::path& output, const Settings& settings,
                        const std::vector<std::string>& inputs) {
  const fs::path top = name_of(folder);
  std::vector<fs::path> paths(fs::recursive_directory_iterator(folder), {});
  std::ranges::sort(paths);
  std::ranges::stable_partition(paths, [](const fs::path& path) { return !fs::is_symlink(path); });

  Tree tree(top, top);
  tree.add_folder(top, fs::status(folder).permissions());
  guard_inputs(output / top / runtime_folder, inputs);
  for (const fs::path& path : paths) {
    const fs::path name = top / path.lexically_relative(folder);
    const fs::file_status status = fs::symlink_status(path);
    if (fs::is_symlink(status)) {
      if (is_within(resolved(path), resolved(output / top))) guard_inputs(resolved(path), {path});
      add_link(path, name, folder, tree, *settings.diagnostics);
    } else if (fs::is_directory(status)) {
      guard_inputs(output / name, inputs);
      tree.add_folder(name, status.permissions());
    } else if (!fs::is_regular_file(status)) {
      settings.diagnostics->warning(path, "left out, since it is not a file, a folder or a link");
    } else if (const std::optional<fs::path> first = tree.add_file(path, name)) {
      tree.add_hard_link(name, *first);
    }
  }
  return tree.write(output, settings);
}

}  // namespace slim
