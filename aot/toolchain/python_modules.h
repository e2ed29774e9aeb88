#pragma once

#include <string>
#include <vector>

namespace aot {

// Asks a Python that runs in `root`. Empty if it has all the modules, or else "python3 lacks
// torch".
std::string lack_of_modules(const std::string& python, const std::vector<std::string>& modules,
                            const std::string& root);

}  // namespace aot
