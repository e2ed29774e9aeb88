#include "loader/format/patch/model.h"

#include <algorithm>
#include <span>

namespace kb::patch {
namespace {

// Past the end it gives zeros, and remembers that.
class ModelBytes {
 public:
  explicit ModelBytes(Bytes bytes) : bytes_(bytes) {}

  uint8_t next() { return position_++ < bytes_.size() ? bytes_[position_ - 1] : 0; }
  Bytes next(size_t count) {
    position_ += count;
    return has_overrun() ? Bytes() : bytes_.substr(position_ - count, count);
  }
  bool has_overrun() const { return position_ > bytes_.size(); }
  bool is_at_end() const { return position_ == bytes_.size(); }

 private:
  Bytes bytes_;
  size_t position_ = 0;
};

template <uint32_t Word>
constexpr GapMeaning gap_meaning(uint32_t symbol) {
  const uint32_t slot = symbol / 2 / Word;
  const uint32_t odd_bytes = symbol / 2 % Word;
  return {static_cast<uint8_t>(top_bits(slot)), static_cast<uint8_t>(plain_bits(slot)),
          static_cast<uint8_t>(odd_bytes),
          static_cast<uint8_t>(2 * class_of_gap(slot * Word + odd_bytes, Word) + symbol % 2)};
}

template <uint32_t Word>
constexpr SwitchMeaning switch_meaning(uint32_t symbol) {
  const uint32_t way = symbol / slot_count;
  const uint32_t slot = symbol % slot_count;
  if (way >= recent) return {.place = static_cast<uint8_t>(1 + slot % 3), .in_base = true};
  const int step = way < in_words ? 1 : Word;
  return {Sources::new_place, static_cast<uint8_t>(top_bits(slot)),
          static_cast<uint8_t>(plain_bits(slot)),
          static_cast<int8_t>(way % in_words == after_anchor ? step : -step),
          way % in_words != back_in_object};
}

constexpr LiteralMeaning literal_meaning(uint32_t symbol) {
  const bool repeats = symbol >= first_repeat;
  return {static_cast<uint8_t>(repeats ? 0 : symbol),
          static_cast<uint8_t>(symbol < first_difference ? 0 : 255),
          static_cast<uint8_t>(8 * (repeats ? symbol - first_repeat : repeat_count))};
}

// A process's first read waits for its model, so all that can be is worked out beforehand.
template <Alphabet Which, uint32_t Word, auto MeaningOf>
constexpr auto meanings_of = [] {
  std::array<decltype(MeaningOf(0)), symbol_count(Which, Word)> all{};
  for (uint32_t symbol = 0; symbol < all.size(); ++symbol) all[symbol] = MeaningOf(symbol);
  return all;
}();

// By a state's number in its group.
constexpr auto steps = [] {
  std::array<State, 2 * size_t{state_count}> all{};
  for (uint32_t number = 1; number < all.size(); ++number) {
    const uint32_t bits = state_bits + 1 - std::bit_width(number);
    all[number] = {0, static_cast<uint8_t>(number << bits), static_cast<uint8_t>(bits * 16)};
  }
  return all;
}();

template <typename Meaning>
bool read_code(ModelBytes& bytes, std::span<const Meaning> alphabet, std::vector<Meaning>& meanings,
               State* states) {
  struct Group {
    State start;
    uint32_t next_number;
  };
  std::array<Group, state_count> groups;
  std::array<uint8_t, state_count> group_by_turn;
  for (uint32_t group = 0, taken = 0; taken < state_count; ++group) {
    const uint32_t count = bytes.next() + 1;
    const uint8_t shape = bytes.next();
    const uint8_t bits = shape % 16;
    const size_t first = bits < unlisted_bits ? meanings.size() : 0;
    if (count > state_count - taken || 1U << bits > alphabet.size()) return false;
    if (first > max_listed_symbols + alphabet.size()) return false;
    groups[group] = {{static_cast<uint16_t>(first), 0, bits}, count};
    std::fill_n(group_by_turn.begin() + taken, count, group);
    taken += count;
    if (bits >= unlisted_bits) continue;
    for (const uint8_t low : bytes.next(1U << bits)) {
      const uint32_t symbol = shape / 16 * 256 + low;
      if (symbol >= alphabet.size()) return false;
      meanings.push_back(alphabet[symbol]);
    }
  }
  for (const uint8_t turn : reversed_states) {
    Group& group = groups[group_by_turn[turn]];
    *states++ = std::bit_cast<State>(std::bit_cast<uint32_t>(group.start) |
                                     std::bit_cast<uint32_t>(steps[group.next_number++]));
  }
  return !bytes.has_overrun();
}

template <Alphabet Which, uint32_t Word, auto MeaningOf, typename Meaning>
bool read_codes(ModelBytes& bytes, Codes<Meaning>& codes) {
  const size_t count = bytes.next();
  const Bytes map = bytes.next(context_count(Which, Word));
  codes.by_context.assign(map.begin(), map.end());
  if (bytes.has_overrun() || std::ranges::max(codes.by_context) >= count) return false;

  const std::span<const Meaning> alphabet = meanings_of<Which, Word, MeaningOf>;
  codes.states = std::make_unique_for_overwrite<State[]>(count * state_count);
  codes.meanings.reserve(alphabet.size() + count * 128);
  codes.meanings.assign(alphabet.begin(), alphabet.end());
  for (size_t code = 0; code < count; ++code) {
    if (!read_code(bytes, alphabet, codes.meanings, &codes.states[code * state_count]))
      return false;
  }
  return true;
}

template <uint32_t Word>
bool read_alphabets(ModelBytes& bytes, Model& model) {
  return model.word == Word && read_codes<gaps, Word, gap_meaning<Word>>(bytes, model.gaps) &&
         read_codes<switches, Word, switch_meaning<Word>>(bytes, model.switches) &&
         read_codes<literals, Word, literal_meaning>(bytes, model.literals) && bytes.is_at_end();
}

}  // namespace

std::unique_ptr<Model> read_model(Bytes stored) {
  ModelBytes bytes(stored);
  auto model = std::make_unique<Model>(Model{.word = bytes.next()});
  const bool is_sound =
      read_alphabets<amdgpu_word>(bytes, *model) || read_alphabets<cubin_word>(bytes, *model);
  return is_sound ? std::move(model) : nullptr;
}

}  // namespace kb::patch
