// Recognises GPU code in the forms that cannot be packed, so that none is left out in silence.
// Each answer is a phrase for a message, such as "a CUDA fatbin".
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "bundler/input/host_file.h"

namespace bundler {

// What a file is, if it holds or may hold such code; otherwise empty.
std::string_view other_code_in_file(std::string_view name, kb::Bytes bytes);

// All that a host ELF file has or points to, but for the bundles of its .hip_fatbin section.
std::vector<std::string_view> other_code_in_host(kb::Bytes bytes,
                                                 std::span<const HostSection> sections);

// Whether rocm-kpack has moved a host file's code out. It may leave scraps in .hip_fatbin.
bool refers_to_kpack(std::span<const HostSection> sections);

}  // namespace bundler
