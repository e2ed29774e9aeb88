#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "loader/format/patch/symbols.h"
#include "support/mapped_file.h"

namespace kb::patch {

struct State {
  uint16_t first_meaning;  // of its group
  uint8_t first_next;
  uint8_t bit_counts;  // those that pick from the group, and above them those for the next state
};

// The codes of one alphabet as tables. Whatever the bits, no lookup can leave them.
template <typename Meaning>
struct Codes {
  std::vector<uint8_t> by_context;
  std::unique_ptr<State[]> states;  // of each code in turn
  std::vector<Meaning> meanings;
};

struct GapMeaning {
  uint8_t top_bits;  // of its whole words
  uint8_t plain_bits;
  uint8_t odd_bytes;
  uint8_t ending;  // twice its class, and 1 for a switch
};

// A new source's offset is a number of steps from the anchor, or for the object from 0.
struct SwitchMeaning {
  uint8_t place;  // among the latest sources
  uint8_t top_bits;
  uint8_t plain_bits;
  int8_t step;
  bool in_base;
};

// The byte is `value`, plus under `mask` the predicted byte and an earlier difference.
struct alignas(4) LiteralMeaning {
  uint8_t value;
  uint8_t mask;
  uint8_t repeat_shift;
};

// What a bundle's patches for one kind of GPU share.
struct Model {
  uint32_t word = 0;
  Codes<GapMeaning> gaps;
  Codes<SwitchMeaning> switches;
  Codes<LiteralMeaning> literals;
};

// Null if the bytes are not exactly one model.
std::unique_ptr<Model> read_model(Bytes bytes);

}  // namespace kb::patch
