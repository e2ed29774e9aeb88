#pragma once

#include <cstdint>
#include <string_view>

#include <kbundle/kbundle.h>

#include "support/mapped_file.h"

namespace kb {

// Reads MessagePack, the encoding of a code object's metadata, from front to back with no
// allocation. Each call throws if the next value is cut short or of another type.
class MessagePack {
 public:
  explicit MessagePack(Bytes bytes) : rest_(bytes) {}

  uint64_t number() { return next(Kind::number).size; }
  bool is_true() { return rest_.starts_with('\xc3'); }  // it does not take the value
  std::string_view text() { return take(next(Kind::text).size); }

  // `visit` reads each element.
  template <typename Visit>
  void for_each_element(Visit visit) {
    for (uint64_t left = next(Kind::array).size; left > 0; --left) visit();
  }

  // `visit` gets each key of a map, and may read its value. A value that it leaves is skipped.
  template <typename Visit>
  void for_each_entry(Visit visit) {
    for (uint64_t left = next(Kind::map).size; left > 0; --left) {
      const std::string_view key = text();
      const size_t unread = rest_.size();
      visit(key);
      if (rest_.size() == unread) skip();
    }
  }

 private:
  enum class Kind { number, text, array, map, other };
  struct Head {
    Kind kind;
    uint64_t size;  // a number's value, a container's length, or else the bytes that follow
  };

  Head next();
  Head next(Kind expected);
  void skip();
  Bytes take(uint64_t size);
  uint64_t take_big_endian(unsigned size);

  Bytes rest_;
};

}  // namespace kb
