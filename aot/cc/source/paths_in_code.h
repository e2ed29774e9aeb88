// __FILE__ makes an object depend on where its source is. That the path is not in the object proves
// nothing, since the compiler may have taken its length or its hash.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace aot::cc {

// Those of the folders that the bytes name.
std::vector<std::string> folders_named_in(std::string_view bytes,
                                          const std::vector<std::string>& folders);

// Those that preprocessed code names, other than where it only reports an error: after <<, and as
// an argument of printf, of assert, or of a host function that returns nothing. The device's code
// either has such a path whole, or not at all.
std::vector<std::string> folders_that_device_code_may_use(std::string_view code,
                                                          std::vector<std::string> folders);

}  // namespace aot::cc
