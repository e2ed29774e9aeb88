#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "loader/format/bundle_file.h"
#include "loader/gpu/target.h"

namespace kb {

struct ObjectLocation {
  const BundleFile* file;
  uint64_t frame;

  auto operator<=>(const ObjectLocation&) const = default;
};

// An object that is built for a GPU's arch, but only for another xnack or sramecc setting.
struct FeatureConflict {
  std::string object;
  TargetId built_for;
  TargetId device;

  std::string str() const;
};

// The files of an open bundle. Whatever an earlier one lacks is looked for in the next.
class SearchPath {
 public:
  explicit SearchPath(std::vector<std::unique_ptr<BundleFile>> files);

  const std::vector<std::unique_ptr<BundleFile>>& files() const { return files_; }
  std::string name() const;

  // Targets, or for a file of bare objects their target IDs.
  std::set<std::string> target_names() const;
  std::set<std::string> op_names() const;
  std::set<std::string> object_names() const;
  std::set<std::string> member_names() const;
  std::set<std::string> project_names() const;

  // Throws KB_NOT_FOUND, naming the ops that there are.
  Schema find_schema(const std::string& op) const;

  // Throws KB_UNSUPPORTED_DEVICE, naming both sides, if no file has anything for the GPU's arch.
  void require_support(const Gpu& gpu) const;
  // The object in each file that has it, in order. Throws if none does.
  std::vector<ObjectLocation> find_objects(const Gpu& gpu, std::string_view object) const;
  // The first of those, if there is one.
  std::optional<ObjectEntry> choose_object(const Gpu& gpu, std::string_view object) const;

  // The first for the GPU, or with none, for any. Throws if there is no such member.
  ObjectLocation find_member(const std::optional<Gpu>& gpu, std::string_view member) const;

  // The first target ID with the GPU's arch and a setting that it lacks. It is quick to find, and
  // without one, no object has a conflict.
  std::optional<TargetId> conflicting_target_id(const Gpu& gpu) const;
  std::optional<FeatureConflict> feature_conflict(const Gpu& gpu, std::string_view object) const;

  // Of the kernels in all that find_objects() gives.
  std::set<std::string> symbols(const Gpu& gpu, std::string_view object) const;

 private:
  std::vector<std::unique_ptr<BundleFile>> files_;
};

}  // namespace kb
