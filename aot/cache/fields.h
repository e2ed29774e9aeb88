// Keys and records are both lists of fields. Each field carries its length, so no two lists have
// the same bytes.
#pragma once

#include <cstdint>
#include <cstring>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include <llvm/ADT/StringExtras.h>

#include "support/host/blob.h"
#include "support/text.h"

namespace aot {

// 160 bits of a BLAKE3 digest, in hexadecimal.
using Id = std::string;
constexpr size_t id_size = 40;

inline Id id_of(kb::Bytes bytes) {
  const kb::Digest digest = kb::digest_of(bytes);
  return llvm::toHex(llvm::ArrayRef(digest).take_front(id_size / 2), /*LowerCase=*/true);
}

class Fields {
 public:
  using Length = uint64_t;

  template <typename... Values>
  explicit Fields(const Values&... values) {
    (add(values), ...);
  }

  void add(std::string_view text) {
    const Length length = text.size();
    bytes_.append(reinterpret_cast<const char*>(&length), sizeof length).append(text);
  }
  void add(uint64_t number) { add(std::to_string(number)); }
  void add(const std::vector<std::string>& list) {
    add(list.size());
    for (const std::string& text : list) add(text);
  }
  void add(const std::set<std::string>& set) { add(std::vector(set.begin(), set.end())); }
  void add(const std::map<std::string, std::string>& pairs) {
    add(pairs.size());
    for (const auto& [name, value] : pairs) add_pair(name, value);
  }
  void add_pair(std::string_view first, std::string_view second) {
    add(first);
    add(second);
  }

  const std::string& bytes() const { return bytes_; }
  Id id() const { return id_of(bytes_); }

 private:
  std::string bytes_;
};

// Past the end, every field is empty.
class FieldReader {
 public:
  explicit FieldReader(kb::Bytes bytes) : rest_(bytes) {}

  bool at_end() const { return rest_.size() < sizeof(Fields::Length); }

  std::string_view text() {
    if (at_end()) return {};
    Fields::Length length = 0;
    std::memcpy(&length, rest_.data(), sizeof length);
    const std::string_view field = rest_.substr(sizeof length, length);
    rest_.remove_prefix(sizeof length + field.size());
    return field;
  }
  uint64_t number() { return kb::parse_integer<uint64_t>(text()).value_or(0); }
  std::vector<std::string> list() {
    std::vector<std::string> list;
    for (uint64_t left = number(); left > 0 && !at_end(); --left) list.emplace_back(text());
    return list;
  }
  std::set<std::string> set() {
    const std::vector<std::string> items = list();
    return {items.begin(), items.end()};
  }

  // Goes through a count of pairs, and copies none.
  struct Pairs {
    FieldReader& reader;
    uint64_t left;
    std::string_view first;
    std::string_view second;

    bool next() {
      if (left == 0 || reader.at_end()) return false;
      --left;
      first = reader.text();
      second = reader.text();
      return true;
    }
  };
  Pairs each_pair() { return {*this, number()}; }

  std::map<std::string, std::string> pairs() {
    std::map<std::string, std::string> pairs;
    for (Pairs each = each_pair(); each.next();) pairs.emplace(each.first, each.second);
    return pairs;
  }

 private:
  kb::Bytes rest_;
};

}  // namespace aot
