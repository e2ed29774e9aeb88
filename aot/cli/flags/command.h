// A command as plain data. Only main.cpp sees the argument parser, which is slow to compile.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "support/host/diagnostics.h"
#include "support/host/usage_error.h"

namespace aot {

enum class Exit { done = 0, failed = 1, wrong_usage = 2, not_found = 3 };

struct Option {
  using Value = std::variant<bool*, unsigned*, std::string*, std::optional<std::string>*,
                             std::vector<std::string>*>;

  std::string names;  // "-o,--output", or "FILE" for a positional argument
  Value value;
  std::string help;
  std::string placeholder;  // what the help calls the value
  bool required = false;
  std::vector<std::string> choices;
  bool takes_many = false;  // a flag's values go on until the next flag
};

struct Command {
  std::string name;
  std::string summary;
  std::vector<std::string> examples;  // each without the program's name
  std::vector<Option> options;
  std::function<Exit(kb::Diagnostics&)> run;                // owns what the options point to
  std::optional<std::vector<std::string>>* rest = nullptr;  // if set, it takes all after "--"
  std::string task;                                         // its heading in the help
};

inline Option json_option(bool& json) { return {"--json", &json, "Print one JSON value"}; }

inline Option python_option(std::string& python) {
  return {"--python", &python, "The Python that has the installed names; by default python3",
          "PATH"};
}

}  // namespace aot
