// Reads a Python pickle as plain data. Nothing in it is ever imported, called or built.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "support/mapped_file.h"

namespace bundler {

// An instance of a class, with the dict that its __getstate__ gave. It points into the pickle.
struct PickledInstance {
  struct Field {
    kb::Bytes bytes;  // of a str or a bytes
    bool is_true = false;
  };

  std::string class_name;  // with its module
  std::map<std::string_view, Field> state;
};

// Throws an Error, with no place, for any other pickle.
PickledInstance read_pickled_instance(kb::Bytes pickle);

}  // namespace bundler
