#pragma once

#include <array>
#include <span>
#include <string>
#include <vector>

#include "bundler/patch/code.h"

namespace bundler::patch {

// A symbol as a patch holds it.
struct Token {
  Alphabet alphabet = gaps;
  uint8_t plain_count = 0;
  uint16_t context = 0;
  uint16_t symbol = 0;
  uint32_t plain = 0;  // the bits that follow it
};

// The encoder's side of a model: some codes for each alphabet, and which one each context uses.
class Codebook {
 public:
  // A guess, for parsing the first samples.
  explicit Codebook(uint32_t word);

  // Fitted to the samples. `scale` times as many codes save more, and take longer to set up.
  Codebook(uint32_t word, std::span<const std::vector<Token>> samples, uint32_t scale);

  static constexpr uint32_t max_scale = 6;

  uint32_t word() const { return word_; }
  const Code& code(Alphabet alphabet, uint32_t context) const {
    return codes_[alphabet][by_context_[alphabet][context]];
  }
  std::string describe() const;

 private:
  void add_code(Alphabet alphabet, std::span<const uint64_t> counts);

  uint32_t word_;
  std::array<std::vector<uint8_t>, alphabet_count> by_context_;
  std::array<std::vector<Code>, alphabet_count> codes_;
};

}  // namespace bundler::patch
