#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "loader/format/patch/symbols.h"

namespace bundler::patch {

using namespace kb::patch;

// Prices are in 256ths of a bit, and all in integers, so that every machine makes the same choices.
constexpr uint32_t one_bit = 256;
uint32_t log2_of(uint64_t number);  // as a price; the number is not 0

// The encoder's side of one code.
class Code {
 public:
  static constexpr uint16_t no_price = UINT16_MAX;

  // The code in which symbols that occur this often take the least room, its own description
  // counted. It can write any of the first 2^`escape_bits` symbols.
  Code(std::span<const uint64_t> counts, uint32_t escape_bits);

  const uint16_t* prices() const { return prices_.data(); }
  void describe(std::string& model) const;

  struct Bits {
    uint32_t value = 0;
    uint32_t count = 0;
  };
  // Symbols are written last to first. Turns the decoder's state after this one into that before.
  Bits write(uint32_t symbol, uint32_t& state) const;

 private:
  struct Group {
    uint64_t count = 0;
    uint32_t bits = 0;
    std::vector<uint16_t> symbols;  // none for the escape
    uint32_t state_count = 1;
    std::vector<uint8_t> states;
  };
  struct Place {
    uint16_t group = 0;
    uint16_t member = 0;
  };

  void group_page(std::span<const uint64_t> counts, uint32_t first, uint64_t total);
  void share_states();

  std::vector<Group> groups_;  // the escape first
  std::vector<Place> places_;
  std::vector<uint16_t> prices_;
};

}  // namespace bundler::patch
