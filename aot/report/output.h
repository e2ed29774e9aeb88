// What commands write to standard output.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include <llvm/Support/JSON.h>

#include "loader/format/model/schema.h"
#include "support/error.h"

namespace aot {

using Json = llvm::json::OStream;

// Prints the one value that `write` gives, and nothing at all if it throws.
void print_json(const std::function<void(Json&)>& write);

// The JSON value of a command that ended in `failure`, after the `errors` that it reported.
void print_failure(const kb::Error& failure, const std::vector<kb::Error>& errors);

// Outside text as a JSON string: bytes that are not UTF-8 become U+FFFD.
std::string json_text(std::string_view text);

// An attribute that is an array, with one object for each of `items`.
template <typename Range, typename WriteAttributes>
void json_objects(Json& json, llvm::StringRef key, const Range& items, WriteAttributes write) {
  json.attributeArray(key, [&] {
    for (const auto& item : items) json.object([&] { write(item); });
  });
}

// One attribute for each key column.
void write_key(Json& json, const kb::Schema& schema, const std::vector<std::string>& key);

// Prints aligned columns under the first row. Columns of amounts are aligned on the right.
void print_columns(std::vector<std::vector<std::string>> rows);

}  // namespace aot
