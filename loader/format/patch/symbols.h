// The symbols of a patch, for the decoder here and the encoder in bundler/patch. docs/format.md is
// their specification.
//
// Tuned kernels differ in scattered fields of instructions, such as a register or an offset. zstd
// pays for a new match after each. A patch follows one source and only says how far it is to the
// next byte that differs, and what that byte is. Which code a symbol is written in depends on the
// byte's place in its instruction, and a bundle's patches all share those codes.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

namespace kb::patch {

constexpr uint32_t max_size = 1U << 26;  // of an object that is a patch, and of its base

// A symbol may take no bits, so without this a patch of two bytes could take a second.
constexpr uint32_t max_gaps_per_byte = 8;

// The bytes in an instruction word.
constexpr uint32_t amdgpu_word = 4;
constexpr uint32_t cubin_word = 16;

// Where the word that holds `position` has its opcode.
constexpr uint32_t opcode_position(uint32_t position, uint32_t word) {
  return word == amdgpu_word ? position | 3 : position & ~(word - 1);
}

// A number is a slot and some plain bits. Below 8 each has its own slot, and then each octave has
// two.
constexpr uint32_t slot_count = 64;
constexpr uint32_t slot_of(uint32_t number) {
  const int bits = static_cast<int>(std::bit_width(number)) - 2;
  return number < 8 ? number : 2 + 2 * bits + (number >> bits);
}
constexpr uint32_t plain_bits(uint32_t slot) { return slot < 8 ? 0 : slot / 2 - 2; }
constexpr uint32_t top_bits(uint32_t slot) { return slot < 8 ? slot : 2 + slot % 2; }

enum Alphabet : uint8_t { gaps, switches, literals, alphabet_count };

// A gap is a run of bytes that the source predicts. A literal or a switch of sources ends it.
constexpr uint32_t gap_symbol(uint32_t gap, bool ends_in_switch, uint32_t word) {
  return (slot_of(gap / word) * word + gap % word) * 2 + (ends_in_switch ? 1 : 0);
}

// What came last: a literal after a gap of some class, or a switch.
enum Event : uint8_t {
  no_gap,
  short_gap,
  middle_gap,
  long_gap,
  old_source,
  new_source,
  event_count
};
constexpr Event class_of_gap(uint32_t gap, uint32_t word) {
  return gap == 0 ? no_gap : gap < word ? short_gap : gap < 8 * word ? middle_gap : long_gap;
}

// A switch's symbol is a way to name a source, and a slot. The first six count bytes, or else
// words.
enum Way : uint8_t { back_in_object, before_anchor, after_anchor, in_words, recent = 2 * in_words };
constexpr uint32_t switch_symbol(uint32_t way, uint32_t slot) { return way * slot_count + slot; }

// Predicts the byte at each position by the one `offset` further on, in the base or in the object.
struct alignas(8) Source {
  int32_t offset = 0;
  bool in_base = true;

  bool operator==(const Source&) const = default;
};
constexpr int32_t least_distance = 4;  // of a source in the object

// The present source, and then three that came before. A branch here would seldom be predicted.
struct Sources {
  static constexpr uint32_t new_place = 4;

  std::array<Source, new_place + 1> latest;
  int32_t anchor =
      0;  // the offset of the last source in the base that a switch left after a long gap

  void leave(Event gap) {
    anchor += (latest[0].offset - anchor) * (int32_t{gap == long_gap} & int32_t{latest[0].in_base});
  }
  void put_first(uint32_t place, Source if_new) {
    latest[new_place] = if_new;
    const Source source = latest[place];
    latest[3] = latest[place >= 3 ? 2 : 3];
    latest[2] = latest[place >= 2 ? 1 : 2];
    latest[1] = latest[0];
    latest[0] = source;
  }
};
constexpr Event event_of_switch(uint32_t place) {
  return static_cast<Event>(old_source + place / Sources::new_place);
}

// A literal is a byte, or its difference from the predicted one, or says which earlier difference
// it repeats: one of the last four, or the last from the same predicted byte.
constexpr uint32_t first_difference = 256;
constexpr uint32_t first_repeat = 512;
constexpr uint32_t repeat_count = 5;

constexpr uint32_t symbol_count(Alphabet alphabet, uint32_t word) {
  return std::array{slot_count * word * 2, slot_count * 8, first_repeat + repeat_count}[alphabet];
}

constexpr uint32_t context_count(Alphabet alphabet, uint32_t word) {
  return std::array<uint32_t, alphabet_count>{event_count, long_gap + 1, 2 * 256}[alphabet] * word;
}
constexpr uint32_t context_after(Event event, uint32_t position, uint32_t word) {
  return event * word + position % word;
}
constexpr uint32_t literal_context(Event gap, uint32_t position, uint8_t opcode, uint32_t word) {
  return ((gap == no_gap ? 0 : word) + position % word) * 256 + opcode;
}

// A code is a table of asymmetric numeral systems (tANS). To keep it small, its states are shared
// out among groups of symbols that are about as likely, and plain bits pick one from the group.
constexpr uint32_t state_bits = 8;
constexpr uint32_t state_count = 1U << state_bits;
constexpr uint32_t unlisted_bits = 8;  // a group this large holds the first symbols, in order
constexpr uint32_t max_listed_symbols = 1U << 15;  // by the codes of one alphabet

// Groups take their states in turn from the states in bit-reversed order, which spreads them
// evenly.
constexpr auto reversed_states = [] {
  std::array<uint8_t, state_count> all{};
  for (uint32_t state = 1; state < state_count; ++state) {
    all[state] = all[state / 2] / 2 + state % 2 * (state_count / 2);
  }
  return all;
}();

}  // namespace kb::patch
