// A compiler's exit status proves little, so every object is looked at before it is kept.
#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "aot/job/job.h"

namespace aot {

// Throws unless `bytes` is a whole code object for the job's arch, or an offload bundle with one
// for each of some xnack and sramecc settings.
JobCode check_object(const Job& job, std::string bytes);

// A warning, if the loader reads one of the settings and would pass over its value. It is no error,
// since a program may read that value itself.
std::optional<std::string> fault_in(const std::map<std::string, std::string>& settings);

// The symbols of the C++ functions of that name, whatever their template arguments and parameters.
std::vector<std::string> kernels_named(const std::string& name, std::vector<std::string> symbols);

// Which of an object's kernels the job is for. Throws if it is none of them, or could be several.
// Of several instances of the job's template, the compile step has put the right one first.
std::string choose_symbol(const Job& job, const std::vector<std::string>& symbols);

// choose_symbol() for many jobs among many symbols, each of which it demangles once.
class SymbolIndex {
 public:
  explicit SymbolIndex(std::vector<std::string> symbols);

  bool has(const std::string& name) const { return find(name) != nullptr; }
  std::string choose(const Job& job) const;

 private:
  const std::vector<std::string>* find(const std::string& name) const;

  std::vector<std::string> symbols_;
  std::unordered_map<std::string, std::vector<std::string>> by_name_;
};

}  // namespace aot
