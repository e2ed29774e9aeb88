// A compiler's command line, taken apart. Only one kind is understood: one GPU source goes in, and
// one object comes out.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "aot/cache/depfile.h"
#include "aot/cc/command/flags.h"
#include "support/host/process.h"

namespace aot::cc {

using kb::Arguments;

struct Invocation {
  Driver driver = Driver::clang;
  std::string compiler;     // its path
  std::vector<Flag> flags;  // with the source, and with response files spelt out
  std::string source;
  std::string output;

  std::vector<std::string> values(Role role) const;
  bool has(std::string_view start) const;  // a flag that starts so

  Arguments command() const;
  Invocation writing(const std::string& object) const;  // and no depfile

  struct Depfile {
    std::string path;
    DepfileRule rule;
  };
  std::optional<Depfile> depfile() const;

  bool wants_colour() const;
  bool asks_the_machine() const;  // for its CPU or GPU
};

struct Understanding {
  std::optional<Invocation> invocation;
  std::string why_not;
  std::string source;       // set if it compiles one for a GPU, understood or not
  bool is_wrapped = false;  // by ccache or sccache, which the invocation leaves out
};

// Runs nothing.
Understanding understand(const Arguments& command);

}  // namespace aot::cc
