#include "bundler/input/inputs.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <memory>
#include <mutex>

#include <fmt/core.h>

#include "bundler/input/code_object.h"
#include "bundler/input/offload_bundle.h"
#include "support/descriptor.h"
#include "support/host/parallel.h"

namespace bundler {
namespace {

namespace fs = std::filesystem;

// A file with such a name is never passed over, so an empty or cut one is an error.
constexpr std::array object_extensions = {".co", ".hsaco", ".hipfb", ".cubin"};

// A nameless temporary file for what compressed inputs expand to, which may not fit in memory.
class Spool {
 public:
  // Returns the bundle, and where its expanded bytes start.
  std::pair<OffloadBundle, uint64_t> read_bundle(kb::Bytes bytes) {
    const std::scoped_lock lock(mutex_);
    const uint64_t start = size_;
    return {read_offload_bundle(bytes, [this](kb::Bytes piece) { append(piece); }), start};
  }

  std::string read(uint64_t offset, uint64_t size) {
    std::string bytes(size, '\0');
    const std::scoped_lock lock(mutex_);
    file_.seekg(static_cast<std::streamoff>(offset));
    if (!file_.read(bytes.data(), std::ssize(bytes))) throw kb::io_error(path_, "read");
    return bytes;
  }

 private:
  void append(kb::Bytes bytes) {
    if (!file_.is_open()) {
      path_ = fs::temp_directory_path() / "aiter-aot-XXXXXX";
      if (!kb::Descriptor(mkstemp(path_.data()))) throw kb::io_error(path_, "create");
      file_.open(path_, std::ios::in | std::ios::out | std::ios::binary);
      unlink(path_.c_str());
    }
    file_.seekp(static_cast<std::streamoff>(size_));
    if (!(file_ << bytes).flush()) throw kb::io_error(path_, "write");
    size_ += bytes.size();
  }

  std::mutex mutex_;
  std::string path_;
  std::fstream file_;
  uint64_t size_ = 0;
};

struct InputFile {
  fs::path path;
  std::string name;
  bool must_hold_code = false;

  bool holds_code = false;
  std::vector<Object> objects;
  std::vector<kb::Error> warnings;
};

void list_folder(const fs::path& folder, const std::string& prefix, std::vector<InputFile>& files) {
  std::error_code error;
  std::vector<fs::directory_entry> entries(fs::directory_iterator(folder, error), {});
  if (error) throw kb::Error(KB_IO_ERROR, folder, "cannot list it: " + error.message());
  std::ranges::sort(entries);
  for (const fs::directory_entry& entry : entries) {
    const std::string name = prefix + entry.path().filename().string();
    if (entry.is_directory(error) && !entry.is_symlink()) {
      list_folder(entry.path(), name + "/", files);
    } else {
      const auto ends_name = [&](const char* suffix) { return name.ends_with(suffix); };
      files.push_back({entry.path(), name, std::ranges::any_of(object_extensions, ends_name)});
    }
  }
}

// "a.co.orig", as patch tools leave behind.
bool is_stray_copy(const InputFile& file) {
  const std::string inner = file.path.stem().extension();
  return !file.must_hold_code && std::ranges::count(object_extensions, inner) != 0;
}

class FileScanner {
 public:
  FileScanner(InputFile& file, const Selection& selection, std::shared_ptr<Spool> spool)
      : file_(file), selection_(selection), spool_(std::move(spool)), mapping_(file.path) {}

  void scan() {
    const kb::Bytes bytes = mapping_.bytes();
    const kb::Bytes bundles = starts_offload_bundle(bytes) ? bytes : find_fatbin(bytes, file_.path);
    file_.holds_code = !bundles.empty() || is_for_gpu(bytes) || file_.must_hold_code;
    if (file_.holds_code && is_stray_copy(file_)) {
      file_.warnings.emplace_back(file_.path, "left out as a stray copy; name it to pack it");
    } else if (!bundles.empty()) {
      scan_bundles(bundles);
    } else if (file_.holds_code) {
      const kb::TargetId target = inspect_code_object(bytes, file_.path).target;
      if (selection_.admits(target)) file_.objects.push_back({file_.name, target, in_place(bytes)});
    }
    for (const Object& object : file_.objects) check_object_name(object.name, file_.path);
  }

 private:
  uint64_t offset_of(kb::Bytes part) const { return part.data() - mapping_.bytes().data(); }

  kb::Blob in_place(kb::Bytes part) const {
    const kb::Digest digest = kb::digest_of(part);
    mapping_.release(part);
    return kb::Blob::in_file(file_.path, offset_of(part), part.size(), digest);
  }

  void scan_bundles(kb::Bytes rest) {
    size_t count = 0;
    for (; !rest.empty(); ++count) {
      try {
        rest.remove_prefix(scan_bundle(rest, fmt::format("{}#{}", file_.name, count)));
      } catch (const kb::Error& error) {
        if (error.status() == KB_IO_ERROR) throw;
        throw kb::Error(file_.path, fmt::format("at byte {}: {}", offset_of(rest), error.what()));
      }
      // A linker pads each bundle with zeros.
      rest.remove_prefix(std::min(rest.find_first_not_of('\0'), rest.size()));
    }
    if (count > 1) return;
    for (Object& object : file_.objects) object.name = file_.name;
  }

  uint64_t scan_bundle(kb::Bytes bytes, const std::string& name) {
    const auto [bundle, spool_start] = spool_->read_bundle(bytes);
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
      const kb::TargetId target = inspect_code_object(code, kb::quote(entry.id)).target;
      if (!selection_.admits(target)) continue;
      file_.objects.push_back({name, target,
                               bundle.is_compressed
                                   ? kb::Blob{code.size(), kb::digest_of(code), read}
                                   : in_place(code)});
    }
    mapping_.release(bytes.substr(0, bundle.stored_size));
    return bundle.stored_size;
  }

  bool is_wanted(const OffloadEntry& entry) {
    if (entry.id.starts_with("host-")) return false;
    const size_t start = entry.id.find("-gfx");
    if (start == std::string::npos) {
      file_.warnings.emplace_back(
          file_.path,
          fmt::format("leaving out {}, which is not for a gfx arch", kb::quote(entry.id)));
      return false;
    }
    // An arch that is too old or too new to inspect must not stop the others from being packed.
    const std::string arch = entry.id.substr(start + 1, entry.id.find(':', start) - start - 1);
    return selection_.gpus.empty() || kb::find_arch(arch) != nullptr;
  }

  InputFile& file_;
  const Selection& selection_;
  std::shared_ptr<Spool> spool_;
  kb::MappedFile mapping_;
};

}  // namespace

FoundObjects find_objects(const std::vector<std::string>& inputs, const Selection& selection,
                          unsigned threads, kb::Diagnostics& diagnostics) {
  std::vector<InputFile> files;
  for (const fs::path input : inputs) {
    if (std::error_code ignored; fs::is_directory(input, ignored)) {
      list_folder(input, "", files);
    } else {
      files.push_back({input, input.filename(), true});
    }
  }
  const auto spool = std::make_shared<Spool>();
  kb::parallel_for(files.size(), threads, [&](size_t i) {
    std::error_code ignored;
    if (files[i].must_hold_code || fs::is_regular_file(files[i].path, ignored)) {
      FileScanner(files[i], selection, spool).scan();
    }
  });

  FoundObjects found;
  std::map<std::pair<std::string, kb::TargetId>, std::pair<kb::Digest, const fs::path*>> seen;
  for (InputFile& file : files) {
    if (file.holds_code) found.files.push_back(file.path);
    for (const kb::Error& text : file.warnings) diagnostics.report(kb::Severity::warning, text);
    for (Object& object : file.objects) {
      const auto [first, is_new] =
          seen.try_emplace({object.name, object.target}, object.data.digest, &file.path);
      if (first->second.first != object.data.digest) {
        throw kb::Error(file.path, fmt::format("{} holds a different object that is also {} for {}",
                                               first->second.second->string(),
                                               kb::quote(object.name), object.target.str()));
      }
      object.is_listed = true;
      if (is_new) found.objects.push_back(std::move(object));
    }
  }
  found.other_files = files.size() - found.files.size();
  return found;
}

}  // namespace bundler
