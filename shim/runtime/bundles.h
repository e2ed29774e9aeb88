#pragma once

#include <memory>
#include <string>
#include <vector>

#include <kbundle/kbundle.h>

#include "shim/note/note.h"

namespace shim {

// The bundles of one slimmed file. They are opened with it, since they may not be there later.
class Bundles {
 public:
  Bundles(const Note& note, const std::vector<std::string>& folders);

  bool has_any() const;

  // Fills entry.object_size bytes. Returns why it could not, or nothing.
  std::string read(const Entry& entry, char* out) const;

  // Bases are worth keeping only while many units are decoded in a row.
  void keep_bases(bool keep) const;

  // What to do for a GPU whose code was dropped, and for one whose code cannot be read. That one
  // may be unknown.
  std::string advice_if_dropped(const kb::TargetId& gpu) const;
  std::string advice_if_unread(const kb::TargetId& gpu) const;

 private:
  struct Open {
    const Part* part;
    std::string path;
    std::unique_ptr<kb_bundle, decltype(&kb_close)> bundle = {nullptr, kb_close};
    std::string failure;
  };

  std::vector<Open> parts_;
};

}  // namespace shim
