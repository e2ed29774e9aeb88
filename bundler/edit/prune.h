#pragma once

#include <map>
#include <set>
#include <string>

#include "bundler/model/contents.h"
#include "bundler/model/selection.h"

namespace bundler {

// Which targets' rows and default kernels refer to each object.
class ObjectUsers {
 public:
  explicit ObjectUsers(const Contents& contents);

  // For contents that were read without their objects.
  void add_object(const std::string& name, const kb::TargetId& id);

  bool is_used_by(const kb::Target& target, const std::string& name) const;

  // An object that is there only because rows refer to it is for their targets alone. Any other is
  // for all that can run it.
  bool needs(const kb::Target& target, const std::string& name, const kb::TargetId& id,
             bool is_listed) const;

 private:
  std::map<std::string, std::set<kb::Target>> users_;
  std::set<std::pair<std::string, std::string>> cubins_;  // arch and name
};

// Leaves what building or packing for `selection` alone would have given. As in a build, a bare
// arch stands for its default CU count. Throws an Error at `place` for a GPU that `contents` is not
// for.
void prune(Contents& contents, const Selection& selection, const std::string& place);

}  // namespace bundler
