#pragma once

#include <memory>
#include <string>

#include "loader/format/model/reader.h"

namespace kb::v1 {

// `bytes` starts with a whole header that has passed its checksum. `name` is for messages.
std::unique_ptr<Reader> open_reader(const std::string& name, Bytes bytes);

}  // namespace kb::v1
