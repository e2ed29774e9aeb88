// What the decoder knows at some position, and so how the next step is spelt.
#pragma once

#include <algorithm>

#include "bundler/patch/codebook.h"
#include "support/load.h"
#include "support/mapped_file.h"

namespace bundler::patch {

struct Pair {
  kb::Bytes object;
  kb::Bytes base;  // may be empty

  kb::Bytes holder_of(Source source) const { return source.in_base ? base : object; }

  uint8_t predicted(Source source, uint32_t position) const {
    const kb::Bytes holder = holder_of(source);
    const size_t from = position + source.offset;
    return from < holder.size() ? holder[from] : 0;
  }

  // How many bytes from `position` on the source predicts.
  uint32_t gap(Source source, uint32_t position) const {
    const kb::Bytes holder = holder_of(source);
    uint32_t end = position;
    for (; end + 8 <= object.size() && end + source.offset + 8 <= holder.size(); end += 8) {
      const uint64_t wrong =
          kb::load<uint64_t>(&object[end]) ^ kb::load<uint64_t>(&holder[end + source.offset]);
      if (wrong != 0) return end - position + std::countr_zero(wrong) / 8;
    }
    while (end < object.size() && predicted(source, end) == static_cast<uint8_t>(object[end]))
      ++end;
    return end - position;
  }
};

// By the predicted byte, the difference of the last literal that replaced it.
using Replacements = std::array<uint8_t, 256>;

inline Token with_number(Token token, uint32_t number) {
  token.plain_count = plain_bits(slot_of(number));
  token.plain = number & ((1U << token.plain_count) - 1);
  return token;
}

template <uint32_t Word>
struct History {
  Sources sources;
  uint32_t differences = 0;  // of the last four literals
  Event event = new_source;

  Source source() const { return sources.latest[0]; }

  Token gap_token(uint32_t start, uint32_t gap, bool ends_in_switch) const {
    return with_number({.alphabet = gaps,
                        .context = static_cast<uint16_t>(context_after(event, start, Word)),
                        .symbol = static_cast<uint16_t>(gap_symbol(gap, ends_in_switch, Word))},
                       gap / Word);
  }

  Token take_literal(const Pair& pair, uint32_t position, uint32_t gap,
                     const Replacements& replacements, const Codebook& codebook) {
    const uint32_t at = opcode_position(position, Word);
    const uint8_t opcode = at < position ? pair.object[at] : pair.predicted(source(), at);
    event = class_of_gap(gap, Word);
    Token token = {.alphabet = literals,
                   .context = static_cast<uint16_t>(literal_context(event, position, opcode, Word)),
                   .symbol = static_cast<uint8_t>(pair.object[position])};

    const uint8_t predicted = pair.predicted(source(), position);
    const uint8_t difference = token.symbol - predicted;
    const uint16_t* const prices = codebook.code(literals, token.context).prices();
    const auto consider = [&](uint32_t symbol) {
      if (prices[symbol] < prices[token.symbol]) token.symbol = symbol;
    };
    consider(first_difference + difference);
    uint64_t earlier = differences | uint64_t{replacements[predicted]} << 32;
    for (uint32_t repeat = 0; repeat < repeat_count; ++repeat, earlier >>= 8) {
      if (earlier % 256 == difference) consider(first_repeat + repeat);
    }
    differences = differences << 8 | difference;
    return token;
  }

  Token take_switch(Source next, uint32_t position, uint32_t gap) {
    const Event gap_class = class_of_gap(gap, Word);
    Token token = {.alphabet = switches,
                   .context = static_cast<uint16_t>(context_after(gap_class, position, Word))};
    sources.leave(gap_class);
    uint32_t place = 1;
    while (place < Sources::new_place && sources.latest[place] != next) ++place;
    sources.put_first(place, next);
    event = event_of_switch(place);
    if (event == old_source) {
      token.symbol = switch_symbol(recent, place - 1);
      return token;
    }
    const int32_t shift = next.offset - (next.in_base ? sources.anchor : 0);
    const Way way = !next.in_base ? back_in_object : shift < 0 ? before_anchor : after_anchor;
    const bool is_words = shift % int32_t{Word} == 0;
    const uint32_t number = std::abs(shift) / (is_words ? Word : 1);
    token.symbol = switch_symbol(is_words ? in_words + way : +way, slot_of(number));
    return with_number(token, number);
  }
};

inline uint32_t price_of(const Token& token, const Codebook& codebook) {
  return codebook.code(token.alphabet, token.context).prices()[token.symbol] +
         token.plain_count * one_bit;
}

}  // namespace bundler::patch
