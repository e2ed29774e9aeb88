#include "bundler/patch/source_finder.h"

#include <utility>

namespace bundler::patch {
namespace {

using kb::load;

// Only every fourth place is listed, so a run that is not aligned is found from one of four probes.
constexpr uint32_t spacing = 4;
constexpr int most_hash_bits = 21;
constexpr uint32_t most_short_places = 1U << 18;  // four bytes do not repay a long way back

}  // namespace

SourceFinder::Chains::Chains(uint32_t places, uint32_t apart)
    : spacing_bits(std::countr_zero(apart)),
      shift(64 -
            std::clamp(static_cast<int>(std::bit_width(places / apart)) - 1, 8, most_hash_bits)),
      heads(size_t{1} << (64 - shift)) {}

void SourceFinder::Chains::add(uint64_t key, uint32_t place) {
  earlier[place >> spacing_bits] = std::exchange(head(key), place + 1);
}

SourceFinder::SourceFinder(const Pair& pair, uint32_t word, uint32_t depth)
    : pair_(pair),
      word_(word),
      depth_(depth),
      object_start_(kb::align_up(pair.base.size(), word)),
      by_four_bytes_(std::min<size_t>(object_start_ + pair.object.size(), most_short_places),
                     spacing),
      by_eight_bytes_(object_start_ + pair.object.size(), spacing),
      by_opcodes_(object_start_ + pair.object.size(), word) {
  by_eight_bytes_.earlier.resize((object_start_ + pair.object.size()) / spacing);
  by_opcodes_.earlier.resize((object_start_ + pair.object.size()) / word);
  for (uint32_t place = 0; place + lookahead <= pair.base.size(); place += spacing) {
    add(&pair.base[place], place);
  }
}

uint64_t SourceFinder::opcodes_at(const char* bytes) const {
  if (word_ == cubin_word) {
    return (load<uint16_t>(bytes) & 0xfff) << 12 | (load<uint16_t>(bytes + cubin_word) & 0xfff);
  }
  constexpr uint64_t top_bytes = 0xff000000ff000000;
  return (load<uint64_t>(bytes) & top_bytes) | (load<uint64_t>(bytes + 8) & top_bytes) >> 8 |
         (load<uint64_t>(bytes + 16) & top_bytes) >> 16;
}

void SourceFinder::add(const char* bytes, uint32_t place) {
  by_four_bytes_.head(load<uint32_t>(bytes)) = place + 1;
  by_eight_bytes_.add(load<uint64_t>(bytes), place);
  if ((place & (word_ - 1)) == 0) by_opcodes_.add(opcodes_at(bytes), place);
}

void SourceFinder::follow(Chains& chains, uint64_t key, uint32_t depth, uint32_t probe,
                          uint32_t position) {
  for (uint32_t next = chains.head(key); next != 0;) {
    const uint32_t place = next - 1;
    const bool in_base = place < object_start_;
    const Source source = {static_cast<int32_t>(place - (in_base ? 0 : object_start_) - probe),
                           in_base};
    const kb::Bytes holder = pair_.holder_of(source);
    const uint32_t from = position + source.offset;
    if (from <= holder.size() - lookahead && holder[from] == pair_.object[position] &&
        (in_base || source.offset <= -least_distance) &&
        std::ranges::find(found_, source) == found_.end()) {
      found_.push_back(source);
    }
    next = --depth == 0 ? 0 : chains.earlier[place >> chains.spacing_bits];
  }
}

std::span<const Source> SourceFinder::suggest(uint32_t position) {
  found_.clear();
  const kb::Bytes object = pair_.object;
  if (position + lookahead > object.size()) return found_;
  for (; added_ + spacing <= position; added_ += spacing)
    add(&object[added_], object_start_ + added_);

  const uint32_t before = position / spacing * spacing;
  for (uint32_t probe = before; probe < position + spacing; ++probe) {
    const bool is_aligned = probe % spacing == 0;
    if (probe < position && !is_aligned) continue;
    follow(by_eight_bytes_, load<uint64_t>(&object[probe]), is_aligned ? depth_ : 1, probe,
           position);
  }
  follow(by_four_bytes_, load<uint32_t>(&object[before]), 1, before, position);
  const uint32_t start = position & ~(word_ - 1);
  follow(by_opcodes_, opcodes_at(&object[start]), depth_, start, position);
  return found_;
}

}  // namespace bundler::patch
