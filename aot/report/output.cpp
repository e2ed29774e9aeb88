#include "aot/report/output.h"

#include <algorithm>

#include <fmt/core.h>
#include <llvm/ADT/StringExtras.h>

#include "support/error.h"

namespace aot {

void print_json(const std::function<void(Json&)>& write) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  Json json(stream, 2);
  write(json);
  std::puts(text.c_str());
}

void print_failure(const kb::Error& failure, const std::vector<kb::Error>& errors) {
  print_json([&](Json& json) {
    json.object([&] {
      json.attribute("error", json_text(failure.what()));
      json_objects(json, "errors", errors, [&](const kb::Error& error) {
        json.attribute("place", json_text(error.place()));
        json.attribute("message", json_text(error.cause()));
      });
    });
  });
}

std::string json_text(std::string_view text) {
  return llvm::json::isUTF8(text) ? std::string(text) : llvm::json::fixUTF8(text);
}

void write_key(Json& json, const kb::Schema& schema, const std::vector<std::string>& key) {
  for (size_t i = 0; i < key.size(); ++i)
    json.attribute(json_text(schema.key[i].name), json_text(key[i]));
}

void print_columns(std::vector<std::vector<std::string>> rows) {
  struct Column {
    size_t width = 0;
    bool holds_amounts = true;
  };
  std::vector<Column> columns;
  for (auto& row : rows) {
    columns.resize(std::max(columns.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) {
      row[i] = kb::printable(row[i]);
      columns[i].width = std::max(columns[i].width, row[i].size());
      const bool is_amount = row[i].empty() || row[i] == "-" || llvm::isDigit(row[i][0]);
      if (&row != &rows.front() && !is_amount) columns[i].holds_amounts = false;
    }
  }
  for (const auto& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(columns[i].width - row[i].size(), ' ');
      line += (columns[i].holds_amounts ? padding + row[i] : row[i] + padding) + "  ";
    }
    line.erase(line.find_last_not_of(' ') + 1);
    fmt::print("{}\n", line);
  }
}

}  // namespace aot
