// A precompiled header that the launchers of any build share, through the cache. It is known by
// what the preprocessor made of its headers for the unit in hand, so it cannot be stale.
#pragma once

#include <optional>

#include "aot/cc/hip/pipeline.h"
#include "aot/cc/run/workspace.h"
#include "aot/cc/source/preprocessed.h"

namespace aot::cc {

class SharedHeader {
 public:
  // Nothing unless one is worth making, and leaves the unit's code token for token as it is.
  // `text` is from -E -dD -dI.
  static std::optional<SharedHeader> plan(Workspace& workspace, const Pass& pass,
                                          std::string_view text, const Preprocessed& unit);

  // Makes it if no other launcher has, and waits if one is at it. False if it cannot be made.
  bool make(Workspace& workspace, const std::string& pass, uint64_t memory) const;

  // What the headers make the plain command say, given what preprocessing the unit said. Nothing if
  // that cannot be told.
  std::optional<std::string> messages(const std::string& of_preprocessor) const;

  std::string path() const { return folder_ + "/headers.pch"; }
  bool is_named_in(std::string_view messages) const { return kb::mentions(messages, folder_); }

  // It gave another outcome than the plain command, so no unit is to use it again.
  void reject() const;

 private:
  bool is_whole(const Store& store) const;

  std::string folder_;
  std::string text_;
  Arguments step_;
  std::vector<std::string> files_;
};

}  // namespace aot::cc
