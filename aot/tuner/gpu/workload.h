// A declared launch with every formula worked out, as it is sent to the worker that runs it.
#pragma once

#include <string>
#include <vector>

#include <kbundle/kbundle.h>

#include "aot/cache/fields.h"
#include "aot/manifest/element_type.h"

namespace aot {

struct Array {
  struct Use {
    bool is_output = false;
    bool is_cold = false;
    bool is_global = false;
    double atol = 0;
    double rtol = 0;
  };

  std::string name;
  const ElementType* type = nullptr;
  std::vector<uint64_t> shape;
  Use use;
  std::string pattern;   // it starts as copies of this; an output with none starts as all ones
  std::string expected;  // of an output, unless the reference is a kernel

  uint64_t bytes() const;
  std::string contents() const;  // the pattern, repeated to its full size

  void write(Fields& fields) const;
  static Array read(FieldReader& fields);
};

struct Launch {
  std::string bundle;
  std::string object;
  std::string symbol;
  kb_launch_config config{};
  std::vector<std::string> arguments;  // the bytes of each number, and none for each array

  void write(Fields& fields) const;
  static Launch read(FieldReader& fields);
};

}  // namespace aot
