// The table that the tuner writes its rows into.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "aot/manifest/tune.h"

namespace aot {

struct TunedRow {
  std::vector<kb::KeyCell> key;
  std::string kernel;
  std::vector<std::string> config;  // one for each of the schema's
  double us = 0;
  std::optional<double> default_us;  // of the op's default kernel, unless that was left out
};

struct TableFile {
  std::string path;  // it need not exist
  const OpSpec& op;
  const kb::Schema& schema;
  kb::Target target;

  // Throws if update() would.
  void check() const;

  // Replaces the target's rows for these shapes, or adds them, and leaves every other line as it
  // is. Tuners on several GPUs may update one table at once.
  void update(std::span<const TunedRow> rows) const;
};

}  // namespace aot
