#pragma once

#include <set>
#include <string>

#include "loader/format/model/schema.h"

namespace kb {

// The keys that an op had no row for, as shapes for a tuner. Thread-safe.
//
// A key's texts may come from a server's clients, and the file is opened in spreadsheets and read
// as a table. A key that would harm either is left out: once escaped, it would be another key.
class MissList {
 public:
  explicit MissList(const Schema& schema) : schema_(schema) {}

  void add(ShownKey key);
  std::string csv() const;

 private:
  const Schema& schema_;
  std::set<ShownKey> keys_;
};

}  // namespace kb
