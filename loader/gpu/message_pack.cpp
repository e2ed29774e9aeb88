#include "loader/gpu/message_pack.h"

#include "support/error.h"

namespace kb {
namespace {

[[noreturn]] void malformed() {
  throw Error(KB_DAMAGED, "the code object's metadata is malformed");
}

}  // namespace

Bytes MessagePack::take(uint64_t size) {
  if (size > rest_.size()) malformed();
  const Bytes taken = rest_.substr(0, size);
  rest_.remove_prefix(size);
  return taken;
}

uint64_t MessagePack::take_big_endian(unsigned size) {
  uint64_t value = 0;
  for (const unsigned char byte : take(size)) value = value << 8 | byte;
  return value;
}

// Within each run of tags, the width doubles from one to the next.
MessagePack::Head MessagePack::next() {
  const uint64_t tag = take_big_endian(1);
  const auto width = [&](uint64_t first_tag) { return 1U << (tag - first_tag); };
  if (tag <= 0x7f) return {Kind::number, tag};
  if (tag <= 0x8f) return {Kind::map, tag - 0x80};
  if (tag <= 0x9f) return {Kind::array, tag - 0x90};
  if (tag <= 0xbf) return {Kind::text, tag - 0xa0};
  if (tag <= 0xc3) return {Kind::other, 0};                                 // nil, booleans
  if (tag <= 0xc6) return {Kind::other, take_big_endian(width(0xc4))};      // binary
  if (tag <= 0xc9) return {Kind::other, take_big_endian(width(0xc7)) + 1};  // extensions
  if (tag <= 0xcb) return {Kind::other, 4 * width(0xca)};                   // floats
  if (tag <= 0xcf) return {Kind::number, take_big_endian(width(0xcc))};
  if (tag <= 0xd3) return {Kind::number, take_big_endian(width(0xd0))};
  if (tag <= 0xd8) return {Kind::other, width(0xd4) + 1};  // fixed extensions
  if (tag <= 0xdb) return {Kind::text, take_big_endian(width(0xd9))};
  if (tag <= 0xdd) return {Kind::array, take_big_endian(2 * width(0xdc))};
  if (tag <= 0xdf) return {Kind::map, take_big_endian(2 * width(0xde))};
  return {Kind::other, 0};  // small negative numbers
}

MessagePack::Head MessagePack::next(Kind expected) {
  const Head head = next();
  if (head.kind != expected) malformed();
  return head;
}

// It counts and does not recurse, so deep nesting cannot overflow the stack.
void MessagePack::skip() {
  for (uint64_t left = 1; left > 0; --left) {
    const Head head = next();
    if (head.kind == Kind::array) left += head.size;
    if (head.kind == Kind::map) left += 2 * head.size;
    if (head.kind == Kind::text || head.kind == Kind::other) take(head.size);
  }
}

}  // namespace kb
