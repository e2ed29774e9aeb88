#include "bundler/input/file_scanner.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include <fmt/core.h>

#include "bundler/input/code_object.h"
#include "bundler/input/host_file.h"
#include "bundler/input/other_code.h"
#include "bundler/input/placeholder.h"
#include "loader/format/model/limits.h"
#include "support/text.h"

namespace bundler {
namespace {

constexpr std::array object_extensions = {".co", ".hsaco", ".hipfb", ".cubin"};
constexpr size_t most_entries_named = 20;

// What a file or an archive's member holds. At most one of the first two is set.
struct Payload {
  kb::Bytes object;
  kb::Bytes bundles;
  std::vector<std::string_view> other_code;

  bool is_packable() const { return !object.empty() || !bundles.empty(); }
};

Payload payload_of_host(kb::Bytes bytes) {
  const std::vector<HostSection> sections = read_host_sections(bytes);
  Payload payload = {.other_code = other_code_in_host(bytes, sections)};
  for (const HostSection& section : sections) {
    if (section.name != ".hip_fatbin") continue;
    if (section.is_cut_short) {
      throw kb::Error("truncated or damaged ELF: its .hip_fatbin section runs past its end");
    }
    if (payload.bundles.empty()) payload.bundles = section.contents;
  }
  if (refers_to_kpack(sections) && !starts_offload_bundle(payload.bundles)) payload.bundles = {};
  return payload;
}

Payload payload_of(std::string_view name, kb::Bytes bytes, bool is_member) {
  if (starts_offload_bundle(bytes)) return {.bundles = bytes};
  if (is_host_elf(bytes)) return payload_of_host(bytes);
  // An archive is where unlinked objects belong. A loose one is a mistake, and so an error.
  if (is_for_gpu(bytes) && !(is_member && is_unlinked(bytes))) return {.object = bytes};
  const std::string_view other = other_code_in_file(name, bytes);
  return other.empty() ? Payload() : Payload{.other_code = {other}};
}

class FileScanner {
 public:
  FileScanner(const InputFile& file, kb::Bytes bytes, const Selection& selection,
              const std::shared_ptr<Spool>& spool, const std::function<void(kb::Bytes)>& release)
      : file_(file), bytes_(bytes), selection_(selection), spool_(spool), release_(release) {}

  ScannedFile scan() && {
    if (is_archive(bytes_) && !file_.name.ends_with(".deb")) {
      scan_archive();
    } else {
      scan_single();
    }
    for (const Object& object : result_.objects) check_object_name(object.name, "");
    return std::move(result_);
  }

 private:
  void scan_single() {
    const Payload payload = payload_of(file_.name, bytes_, /*is_member=*/false);
    if (file_.must_hold_code && !payload.is_packable()) refuse(payload);
    // "a.co.orig", as patch tools leave behind.
    if (payload.is_packable() && !file_.must_hold_code && has_object_extension(file_.path.stem())) {
      result_.holds_code = true;
      warn("left out as a stray copy; name it to pack it");
    } else {
      scan_payload(payload, file_.name);
    }
  }

  // The object reader is the one that knows what is wrong with the file.
  void refuse(const Payload& payload) const try {
    inspect_code_object(bytes_, "");
  } catch (const kb::Error& error) {
    if (payload.other_code.empty()) throw;
    throw kb::Error(
        fmt::format("{}; cannot pack {}", error.what(), kb::join(payload.other_code, ", or ")));
  }

  void scan_archive() {
    std::map<std::string_view, size_t> uses;
    for_each_member(bytes_, [&](std::string_view path, kb::Bytes contents) {
      member_ = "in " + kb::quote(path) + ": ";
      const std::string_view name = path.substr(path.rfind('/') + 1);
      // Sources with one name in different folders give members with one name.
      const size_t use = ++uses[name];
      try {
        scan_payload(
            payload_of(name, contents, /*is_member=*/true),
            fmt::format("{}/{}{}", file_.name, name, use == 1 ? "" : fmt::format("@{}", use)));
      } catch (const kb::Error& error) {
        if (error.status() == KB_IO_ERROR) throw;
        throw kb::Error(member_ + error.what());
      }
      release_(contents);
    });
    if (file_.must_hold_code && !result_.holds_code && result_.warnings.empty()) {
      throw kb::Error("no member of the archive holds GPU code");
    }
  }

  void scan_payload(const Payload& payload, const std::string& name) {
    result_.holds_code |= payload.is_packable();
    for (const std::string_view other : payload.other_code) {
      warn(fmt::format("leaving out {}", other));
    }
    if (!payload.bundles.empty()) scan_bundles(payload.bundles, name);
    if (payload.object.empty()) return;
    const kb::TargetId target = inspect_code_object(payload.object, "").target;
    if (selection_.admits(target))
      result_.objects.push_back({name, target, in_place(payload.object)});
  }

  void scan_bundles(kb::Bytes rest, const std::string& name) {
    const size_t first_object = result_.objects.size();
    size_t count = 0;
    for (; !rest.empty(); ++count) {
      try {
        rest.remove_prefix(scan_bundle(rest, fmt::format("{}#{}", name, count)));
      } catch (const kb::Error& error) {
        if (error.status() == KB_IO_ERROR) throw;
        throw kb::Error(fmt::format("at byte {}: {}", offset_of(rest), error.what()));
      }
      // A linker pads each bundle with zeros.
      rest.remove_prefix(std::min(rest.find_first_not_of('\0'), rest.size()));
    }
    if (count > 1) return;
    for (Object& object : std::span(result_.objects).subspan(first_object)) object.name = name;
  }

  uint64_t scan_bundle(kb::Bytes bytes, const std::string& name) {
    const auto [bundle, spool_start] = spool_->read_bundle(bytes, budget_);
    std::map<kb::TargetId, kb::Digest> taken;
    for (const OffloadEntry& entry : bundle.entries) {
      if (!is_wanted(entry)) continue;
      if (entry.size > kb::max_object_size) {
        throw kb::Error(kb::quote(entry.id),
                        fmt::format("the limit for an object is {} bytes", kb::max_object_size));
      }
      const auto read = [spool = spool_, offset = spool_start + entry.offset, size = entry.size] {
        return spool->read(offset, size);
      };
      const std::string expanded = bundle.is_compressed ? read() : "";
      const kb::Bytes code =
          bundle.is_compressed ? expanded : bytes.substr(entry.offset, entry.size);
      if (is_placeholder(code)) continue;
      if (const auto other = is_for_gpu(code) ? "" : other_code_in_file("", code); !other.empty()) {
        leave_out(entry, other);
        continue;
      }
      const kb::TargetId target = inspect_code_object(code, kb::quote(entry.id)).target;
      if (!selection_.admits(target)) continue;
      kb::Blob blob =
          bundle.is_compressed ? kb::Blob{code.size(), kb::digest_of(code), read} : in_place(code);
      const auto [first, is_new] = taken.try_emplace(target, blob.digest);
      if (first->second != blob.digest) {
        throw kb::Error("the offload bundle has two different objects for " + target.str());
      }
      if (is_new) result_.objects.push_back({name, target, std::move(blob)});
    }
    release_(bytes.substr(0, bundle.stored_size));
    return bundle.stored_size;
  }

  bool is_wanted(const OffloadEntry& entry) {
    if (entry.id.starts_with("host-")) return false;
    const size_t start = entry.id.find("-gfx");
    if (start == std::string::npos) {
      leave_out(entry, "not for a gfx arch");
      return false;
    }
    // An arch that is too old or too new to inspect must not stop the others from being packed.
    const std::string arch = entry.id.substr(start + 1, entry.id.find(':', start) - start - 1);
    return selection_.gpus.empty() || kb::find_arch(arch) != nullptr;
  }

  // A library has the same entries in each of its bundles.
  void leave_out(const OffloadEntry& entry, std::string_view what) {
    const std::string id = kb::quote(entry.id);
    if (named_entries_.size() < most_entries_named && named_entries_.insert(id).second) {
      warn(fmt::format("leaving out {}, which is {}", id, what));
    }
  }

  void warn(const std::string& text) { result_.warnings.emplace_back(file_.path, member_ + text); }

  uint64_t offset_of(kb::Bytes part) const { return part.data() - bytes_.data(); }

  kb::Blob in_place(kb::Bytes part) const {
    const kb::Digest digest = kb::digest_of(part);
    release_(part);
    return kb::Blob::in_file(file_.path, offset_of(part), part.size(), digest);
  }

  const InputFile& file_;
  kb::Bytes bytes_;
  const Selection& selection_;
  const std::shared_ptr<Spool>& spool_;
  const std::function<void(kb::Bytes)>& release_;
  ExpansionBudget budget_;
  std::string member_;  // what messages start with inside an archive
  std::set<std::string> named_entries_;
  ScannedFile result_;
};

}  // namespace

bool has_object_extension(const std::filesystem::path& path) {
  return std::ranges::any_of(object_extensions,
                             [&](const char* suffix) { return path.native().ends_with(suffix); });
}

ScannedFile scan_file(const InputFile& file, kb::Bytes bytes, const Selection& selection,
                      const std::shared_ptr<Spool>& spool,
                      const std::function<void(kb::Bytes)>& release) try {
  return FileScanner(file, bytes, selection, spool, release).scan();
} catch (const kb::Error& error) {
  if (error.status() == KB_IO_ERROR) throw;
  throw kb::Error(file.path, error.what());
}

}  // namespace bundler
