#include "slim/package/wheel.h"

#include <algorithm>
#include <set>

#include <fmt/core.h>
#include <re2/re2.h>

#include "packaging/wheel/wheel.h"
#include "packaging/wheel/wheel_writer.h"
#include "packaging/wheel/zip_reader.h"
#include "slim/package/shim_file.h"
#include "support/host/files.h"
#include "support/host/output_guard.h"
#include "support/host/regex.h"
#include "support/text.h"

namespace slim {
namespace {

namespace fs = std::filesystem;
using packaging::ZipMember;

struct WheelName {
  std::string distribution;  // as in the file's name, with underscores
  std::string version;
  std::string tags;  // with the build's, if it has one
};

WheelName parse_name(const std::string& path) {
  WheelName name;
  if (RE2::FullMatch(kb::piece(kb::name_of(path)),
                     R"(([A-Za-z0-9][\w.]*)-([\w.!+]+)-((?:[\w.]+-){2,3}[\w.]+)\.whl)",
                     &name.distribution, &name.version, &name.tags)) {
    return name;
  }
  throw kb::Error(path, "not a wheel's name, such as demo-1.0-py3-none-any.whl");
}

// The oldest glibc that the tags promise to run on.
std::optional<unsigned> promised_glibc_minor(const std::string& tags) {
  std::set<unsigned> minors;
  for (const std::string_view tag : kb::split(tags, "-.")) {
    unsigned minor = 0;
    if (RE2::FullMatch(kb::piece(tag), R"(manylinux_2_(\d+)_.*)", &minor)) minors.insert(minor);
    for (const auto& [alias, number] :
         {std::pair("manylinux1_", 5), {"manylinux2010_", 12}, {"manylinux2014_", 17}}) {
      if (tag.starts_with(alias)) minors.insert(number);
    }
  }
  return minors.empty() ? std::nullopt : std::optional(*minors.begin());
}

// Adds lines to the end of the headers.
std::string with_headers(std::string metadata, const std::string& lines) {
  const size_t blank = std::min(metadata.find("\n\n"), metadata.find("\n\r\n"));
  if (blank != metadata.npos) return metadata.insert(blank + 1, lines);
  return metadata + (metadata.ends_with('\n') ? "" : "\n") + lines;
}

class WheelSlimmer {
 public:
  WheelSlimmer(const std::string& path, const fs::path& output, const Settings& settings,
               const std::vector<std::string>& inputs)
      : path_(path),
        output_(output),
        settings_(settings),
        inputs_(inputs),
        name_(parse_name(path)) {}

  InputReport run() && {
    unpack();
    Group group = {.runtime_folder = name_.distribution + ".kbslim",
                   .stem = name_.distribution,
                   .wheel_of = [&](const std::string& arch) { return requirement(arch); }};
    for (const ZipMember& member : members_) {
      if (!member.name.ends_with('/') && !member.is_link())
        group.members.push_back(to_slim(member));
    }
    report_ = slim_group(group, changed_, settings_);
    report_.wheel = kb::name_of(path_);
    report_.bytes_before = fs::file_size(path_);
    for (const NewFile& bundle : report_.added) {
      if (!bundle.arch.empty()) write_arch_wheel(bundle);
    }
    write_host_wheel();
    for (const NewFile& wheel : report_.wheels) report_.bytes_after += wheel.bytes;
    warn_of_glibc();
    return std::move(report_);
  }

 private:
  void unpack() {
    members_ = packaging::unzip(path_, temporary_.path(), [&](uint64_t done, uint64_t total) {
      settings_.progress("unpacking the wheel", done, total);
    });
    for (const ZipMember& member : members_) {
      std::string info;
      if (!RE2::FullMatch(member.name, R"(([^/]+\.dist-info/)WHEEL)", &info)) continue;
      if (!info_.empty()) throw kb::Error(path_, "not a wheel: it has two .dist-info folders");
      info_ = info;
    }
    if (info_.empty()) throw kb::Error(path_, "not a wheel: it has no .dist-info/WHEEL");
    read_info("METADATA");
  }

  std::string read_info(const std::string& name) const {
    const auto member = std::ranges::find(members_, info_ + name, &ZipMember::name);
    if (member == members_.end()) throw kb::Error(path_, "not a wheel: it has no " + name);
    return std::string(kb::MappedFile(member->path).bytes());
  }

  Member to_slim(const ZipMember& stored) const {
    Member member = {stored.name, stored.path, path_ + "/" + stored.name, stored.permissions()};
    std::string scheme;
    std::string installed = stored.name;
    RE2::FullMatch(stored.name, R"([^/]+\.data/([^/]+)/(.*))", &scheme, &installed);
    member.folders = {fs::path(installed).parent_path()};
    if (!scheme.empty() && scheme != "platlib" && scheme != "purelib") {
      member.why_no_shim = "pip installs it apart from the wheel's packages";
    } else if (name_.tags.find("musllinux") != std::string::npos) {
      member.why_no_shim = "the shim needs glibc";
    }
    return member;
  }

  std::string name_for(const std::string& arch) const {
    std::string name =
        kb::to_lower(arch.empty() ? name_.distribution : name_.distribution + "-" + arch);
    RE2::GlobalReplace(&name, "[-_.]+", "-");
    return name;
  }

  std::string requirement(const std::string& arch) const {
    return name_for(arch) + "==" + name_.version;
  }

  // `fill` adds every member but RECORD.
  template <typename Fill>
  void write_wheel(const std::string& file_name, const std::string& arch, Fill fill) {
    kb::guard_outputs({{output_ / file_name, "wheel"}}, inputs_);
    kb::AtomicFile file(output_ / file_name);
    fill(file);
    file.commit();
    report_.wheels.push_back({file_name, file.size(), arch});
  }

  // It has the host's tags, so that it lands beside the host's files, and its name is as unique.
  void write_arch_wheel(const NewFile& bundle) {
    const std::string stem = kb::replaced(name_for(bundle.arch), "-", "_") + "-" + name_.version;
    write_wheel(stem + "-" + name_.tags + ".whl", bundle.arch, [&](kb::AtomicFile& file) {
      const std::string info = stem + ".dist-info/";
      packaging::WheelWriter wheel(file, info);
      wheel.add(bundle.path, kb::MappedFile(changed_ / bundle.path).bytes());
      wheel.add(info + "METADATA",
                fmt::format("Metadata-Version: 2.3\nName: {}\nVersion: {}\n"
                            "Summary: The GPU code of {} for {}\n",
                            name_for(bundle.arch), name_.version, name_for(""), bundle.arch));
      wheel.add(info + "WHEEL", read_info("WHEEL"));
      wheel.finish();
    });
  }

  std::string metadata_with_extras() const {
    const std::string metadata = read_info("METADATA");
    std::string lines;
    const auto require = [&](const std::string& arch, const std::string& extra) {
      const RE2 provided("(?mi)^Provides-Extra: *" + extra + " *\r?$");
      if (!RE2::PartialMatch(metadata + "\n" + lines, provided)) {
        lines += "Provides-Extra: " + extra + "\n";
      }
      lines += fmt::format("Requires-Dist: {}; extra == \"{}\"\n", requirement(arch), extra);
    };
    for (const NewFile& bundle : report_.added) {
      if (bundle.arch.empty()) continue;
      require(bundle.arch, packaging::normal_name(bundle.arch));
      require(bundle.arch, "all-gpus");
    }
    return lines.empty() ? metadata : with_headers(metadata, lines);
  }

  void add_members(packaging::WheelWriter& wheel, const std::set<std::string>& changed) const {
    std::set<std::string> added;
    // As the format advises, the metadata comes last.
    for (const NewFile& file : report_.added) {
      if (!file.arch.empty()) continue;
      const bool is_bundle = file.path.ends_with(".kbundle");
      wheel.add(file.path, kb::MappedFile(changed_ / file.path).bytes(),
                {.mode = S_IFREG | (is_bundle ? 0644U : 0755U), .deflate = !is_bundle});
      added.insert(file.path);
    }
    for (const ZipMember& member : members_) {
      settings_.progress("writing the wheel", &member - members_.data(), members_.size());
      if (member.name == info_ + "RECORD" || added.contains(member.name)) continue;
      if (member.name == info_ + "RECORD.jws" || member.name == info_ + "RECORD.p7s") {
        settings_.diagnostics->warning(path_, "its signature no longer holds, and is left out");
        continue;
      }
      const kb::MappedFile file(changed.contains(member.name) ? changed_ / member.name
                                                              : member.path);
      wheel.add(
          member.name,
          member.name == info_ + "METADATA" ? kb::Bytes(metadata_with_extras()) : file.bytes(),
          {.mode = member.mode, .deflate = member.is_deflated});
    }
  }

  void write_host_wheel() {
    std::set<std::string> changed;
    for (const FileReport& file : report_.files) {
      if (file.why_unchanged.empty()) changed.insert(file.path);
    }
    write_wheel(report_.wheel, "", [&](kb::AtomicFile& file) {
      if (changed.empty()) return file.append(kb::MappedFile(path_).bytes());
      packaging::WheelWriter wheel(file, info_);
      add_members(wheel, changed);
      wheel.finish();
    });
    std::ranges::rotate(report_.wheels, report_.wheels.end() - 1);
  }

  void warn_of_glibc() const {
    const std::optional<unsigned> promised = promised_glibc_minor(name_.tags);
    if (report_.added.empty() || !promised || *promised >= shim_glibc_minor()) return;
    settings_.diagnostics->warning(
        path_, fmt::format("its tag promises glibc 2.{}, but the shim in this build of aiter-aot "
                           "needs 2.{}; tag the result anew, or use --mode prune",
                           *promised, shim_glibc_minor()));
  }

  const std::string& path_;
  const fs::path& output_;
  const Settings& settings_;
  const std::vector<std::string>& inputs_;
  WheelName name_;
  kb::TemporaryFolder temporary_ = kb::TemporaryFolder::in_system_folder();
  fs::path changed_ = fs::path(temporary_.path()) / "changed";
  std::vector<ZipMember> members_;
  std::string info_;  // "demo-1.0.dist-info/"
  InputReport report_;
};

}  // namespace

InputReport slim_wheel(const std::string& wheel, const fs::path& output, const Settings& settings,
                       const std::vector<std::string>& inputs) {
  return WheelSlimmer(wheel, output, settings, inputs).run();
}

}  // namespace slim
