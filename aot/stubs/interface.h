// What a bundle offers to a caller, as plain data from which either language is written.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "loader/format/bundle_file.h"
#include "loader/gpu/mangling.h"
#include "support/host/diagnostics.h"

namespace aot::stubs {

// A name in the bundle. Only `identifier` may stand in code as it is.
struct Name {
  std::string text;
  std::string identifier;
};

// What is true of one parameter in all the kernels of a stub.
struct Parameter {
  kb::ParameterType type;
  uint32_t size = 0;  // 0 if they differ
};

struct Setting {
  Name name;
  bool is_number = true;
};

// The kernels that one call may lead to: those at one position in an op's rows, or one that is
// taken by its object and its symbol.
struct Stub {
  std::string identifier;
  std::optional<std::vector<Parameter>> parameters;  // nothing if their number differs
  std::vector<Setting> settings;                     // that all of them have

  std::optional<size_t> op;  // in Interface::ops
  size_t position = 0;
  std::string object, symbol;  // without an op

  std::string type_name() const;
};

struct OpKey {
  std::string name;
  std::vector<Name> columns;
};

struct Interface {
  std::vector<OpKey> ops;
  std::vector<Stub> stubs;
};

constexpr size_t max_stubs = 10'000;

// With `only`, it keeps the stubs whose identifier fits one of those globs. Throws if a glob fits
// none, or if there are no stubs or too many.
Interface read_interface(const kb::BundleFile& file, const std::vector<std::string>& only,
                         kb::Diagnostics& diagnostics);

}  // namespace aot::stubs
