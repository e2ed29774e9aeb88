// Suggests sources for a position. Besides equal bytes it looks for an equal run of opcodes, which
// finds the same code with other registers.
#pragma once

#include <vector>

#include "bundler/patch/history.h"

namespace bundler::patch {

class SourceFinder {
 public:
  // A suggested source has this many bytes to compare, and so has the object.
  static constexpr uint32_t lookahead = 64;

  SourceFinder(const Pair& pair, uint32_t word, uint32_t depth);

  // Sources that predict the byte at `position`, which must not fall from one call to the next.
  std::span<const Source> suggest(uint32_t position);

 private:
  // Places count through the base and then the object, from 1.
  struct Chains {
    Chains(uint32_t places, uint32_t spacing);
    uint32_t& head(uint64_t key) { return heads[key * 0x9e3779b97f4a7c15 >> shift]; }
    void add(uint64_t key, uint32_t place);

    int spacing_bits;
    int shift;
    std::vector<uint32_t> heads;
    std::vector<uint32_t> earlier;
  };

  uint64_t opcodes_at(const char* bytes) const;
  void add(const char* bytes, uint32_t place);
  void follow(Chains& chains, uint64_t key, uint32_t depth, uint32_t probe, uint32_t position);

  Pair pair_;
  uint32_t word_;
  uint32_t depth_;
  uint32_t object_start_;
  uint32_t added_ = 0;  // of the object
  Chains by_four_bytes_;
  Chains by_eight_bytes_;
  Chains by_opcodes_;
  std::vector<Source> found_;
};

}  // namespace bundler::patch
