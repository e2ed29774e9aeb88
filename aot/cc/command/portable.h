// Nothing tells a launcher where the project is. So each folder that the command names is an
// anchor, known by its position, and a command in another checkout has the same key.
#pragma once

#include "aot/cache/anchors.h"
#include "aot/cc/command/invocation.h"

namespace aot::cc {

Anchors anchors_of(const Invocation& invocation, const std::string& current_folder);

// A word of a command, with the path in it named from its anchor.
std::string portable(std::string_view word, const Anchors& anchors);

// All that decides the object, of what the command line says.
Arguments portable_flags(const Invocation& invocation, const Anchors& anchors);

// The anchors, and "." for the root, whose paths debug information would hold.
std::vector<std::string> folders_in_debug_info(const Invocation& invocation,
                                               const Anchors& anchors);

// Text for people, with each anchor's name in place of its path, and the way back.
std::string portable_text(std::string text, const Anchors& anchors);
std::string local_text(std::string text, const Anchors& anchors);

}  // namespace aot::cc
