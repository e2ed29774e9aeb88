#pragma once

#include <map>
#include <string>

#include "loader/format/model/schema.h"
#include "loader/gpu/target.h"

namespace kb {

// The keys that an op had no row for, as shapes for a tuner. Thread-safe.
//
// A key's texts may come from a server's clients, and the file is opened in spreadsheets and read
// as a table. A key that would harm either is left out: once escaped, it would be another key.
class MissList {
 public:
  explicit MissList(const Schema& schema) : schema_(schema) {}

  void add(ShownKey key, const Target& target);
  std::string csv() const;  // the keys alone
  std::string csv_with_counts() const;

 private:
  const Schema& schema_;
  std::map<ShownKey, std::map<Target, uint64_t>> counts_;
};

}  // namespace kb
