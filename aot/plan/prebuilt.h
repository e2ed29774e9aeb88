// The code objects that a project brings along, found by glob and by kernel symbol.
#pragma once

#include <future>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "aot/job/check.h"
#include "aot/manifest/project.h"
#include "bundler/model/contents.h"
#include "loader/gpu/target.h"
#include "support/host/glob.h"

namespace aot {

struct PrebuiltFile {
  std::string path;  // as it can be opened from the current folder
  std::string name;  // its path below the folder in which the glob starts
  kb::TargetId target;
  bool is_bundled = false;             // an offload bundle is listed once for each of its objects
  std::vector<PrebuiltFile> siblings;  // the same kernel, for other xnack or sramecc settings
  // Of a host library or an archive: the objects of the one offload bundle that `name` stands for.
  std::shared_ptr<const std::vector<bundler::Object>> embedded;

  uint64_t size() const;
};

// Those of the file's and its siblings' objects that run on the arch, checked in full, under the
// given name.
std::vector<bundler::Object> read_prebuilt(const PrebuiltFile& file, const std::string& name,
                                           const std::string& arch);

// The objects behind one symbol: one file, or one for each kind of chip.
struct PrebuiltKernel {
  std::string name;  // without the chip's folder
  std::string symbol;
  std::vector<PrebuiltFile> files;
};

class PrebuiltFiles {
 public:
  PrebuiltFiles(const Project& project, unsigned threads, kb::Diagnostics& diagnostics,
                kb::Severity severity)
      : project_(project), threads_(threads), diagnostics_(diagnostics), severity_(severity) {}

  // Reads the files in the background, to have them ready.
  void start_scan(const std::string& glob, bool in_background = true);

  // A file that is not a sound code object is reported, and left out.
  const std::vector<PrebuiltFile>& matching(const std::string& glob) { return scan(glob).files; }

  // Throws an Error, with no place, unless exactly one object for the arch has the kernel, which is
  // a symbol or a function's plain name.
  PrebuiltKernel find(const std::string& glob, const std::string& arch, const std::string& symbol);

 private:
  struct Scan {
    std::vector<PrebuiltFile> files;
    std::unordered_map<std::string, std::vector<size_t>> by_symbol;
    std::vector<kb::Error> errors;
    mutable std::optional<SymbolIndex> by_name;  // made when a row first gives a C++ name
  };

  const Scan& scan(const std::string& glob);
  Scan read_files(const std::string& glob);
  void add_holder(PrebuiltKernel& kernel, const PrebuiltFile& file, const std::string& arch,
                  const std::string& glob) const;
  std::string without_chip_folder(const std::string& name, const std::string& arch) const;

  const Project& project_;
  unsigned threads_;
  kb::Diagnostics& diagnostics_;
  kb::Severity severity_;  // of a file that is not sound
  kb::FileFinder files_{project_.root};
  std::map<std::string, std::shared_future<Scan>> scans_;
};

}  // namespace aot
