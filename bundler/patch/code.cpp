#include "bundler/patch/code.h"

#include <algorithm>
#include <numeric>

namespace bundler::patch {
namespace {

constexpr uint32_t page_size = 256;  // a group's symbols share all but their low byte
constexpr size_t most_listed_of_page = 128;
constexpr size_t most_listed = 448;  // so that all the codes of an alphabet keep to their limit
constexpr size_t most_groups = state_count / 2;
constexpr int64_t log2_of_e = 369;

// Each squaring of a number from 1 to 2 gives one more bit of its logarithm.
constexpr uint32_t mantissa_bits = 10;
constexpr auto log2_of_mantissa = [] {
  std::array<uint8_t, 1U << mantissa_bits> all{};
  for (uint64_t mantissa = 0; mantissa < all.size(); ++mantissa) {
    uint64_t number = (all.size() + mantissa) << (30 - mantissa_bits);
    for (uint32_t bit = one_bit / 2; bit > 0; bit /= 2) {
      number = number * number >> 30;
      if (number >> 31 == 0) continue;
      number /= 2;
      all[mantissa] += bit;
    }
  }
  return all;
}();

// Of the group's symbols, of the states that it takes from the others, and of listing it.
int64_t price_of_group(int64_t count, uint32_t bits, int64_t total) {
  const int64_t states = std::max<int64_t>((count * state_count + total / 2) / total, 1);
  return count * ((bits + state_bits) * one_bit - log2_of(states)) +
         (states * total - count * state_count) * log2_of_e / state_count +
         (2 + (1 << bits)) * 8 * int64_t{one_bit};
}

}  // namespace

uint32_t log2_of(uint64_t number) {
  const int zeros = std::countl_zero(number);
  return (63 - zeros) * one_bit + log2_of_mantissa[number << zeros << 1 >> (64 - mantissa_bits)];
}

Code::Code(std::span<const uint64_t> counts, uint32_t escape_bits)
    : groups_{{.bits = escape_bits}}, places_(counts.size()), prices_(counts.size(), no_price) {
  const uint64_t total = std::accumulate(counts.begin(), counts.end(), uint64_t{1});
  for (uint32_t first = 0; first < counts.size(); first += page_size)
    group_page(counts, first, total);
  std::ranges::stable_sort(groups_.begin() + 1, groups_.end(), std::greater(), &Group::count);
  size_t kept = 1;
  groups_[0].count = total;
  for (size_t listed = 0; kept < std::min(groups_.size(), most_groups); ++kept) {
    listed += groups_[kept].symbols.size();
    if (listed > most_listed) break;
    groups_[0].count -= groups_[kept].count;
  }
  groups_.resize(kept);
  share_states();

  for (size_t number = 0; number < groups_.size(); ++number) {
    const Group& group = groups_[number];
    for (uint32_t member = 0; member < 1U << group.bits; ++member) {
      const uint32_t symbol = number == 0 ? member : group.symbols[member];
      places_[symbol] = {static_cast<uint16_t>(number), static_cast<uint16_t>(member)};
      prices_[symbol] = (group.bits + state_bits) * one_bit - log2_of(group.state_count);
    }
  }
}

// Cuts the page's symbols, the most frequent first, into groups, and leaves a tail to the escape.
void Code::group_page(std::span<const uint64_t> counts, uint32_t first, uint64_t total) {
  std::vector<uint16_t> symbols;
  for (uint32_t symbol = first; symbol < std::min<size_t>(first + page_size, counts.size());
       ++symbol) {
    if (counts[symbol] > 1) symbols.push_back(symbol);
  }
  std::ranges::stable_sort(symbols, std::greater(),
                           [&](uint16_t symbol) { return counts[symbol]; });
  symbols.resize(std::min(symbols.size(), most_listed_of_page));

  // An escape is rare, unless symbols are so even that most are left to it.
  const int64_t escape_price = (groups_[0].bits + 5) * one_bit;
  struct Rest {
    int64_t count = 0;
    int64_t price = 0;
    int bits = -1;  // of its first group, if it has one
  };
  std::vector<Rest> rests(symbols.size() + 1);
  for (size_t from = symbols.size(); from-- > 0;) {
    Rest& rest = rests[from];
    rest.count = rests[from + 1].count + static_cast<int64_t>(counts[symbols[from]]);
    rest.price = rest.count * escape_price;
    for (int bits = 0; from + (1U << bits) < rests.size(); ++bits) {
      const Rest& after = rests[from + (1U << bits)];
      const int64_t price =
          price_of_group(rest.count - after.count, bits, static_cast<int64_t>(total)) + after.price;
      if (price < rest.price) rest = {rest.count, price, bits};
    }
  }
  for (size_t from = 0; rests[from].bits >= 0;) {
    const size_t size = size_t{1} << rests[from].bits;
    const std::span members = std::span(symbols).subspan(from, size);
    groups_.push_back({.count = static_cast<uint64_t>(rests[from].count - rests[from + size].count),
                       .bits = static_cast<uint32_t>(rests[from].bits),
                       .symbols = {members.begin(), members.end()}});
    from += size;
  }
}

void Code::share_states() {
  for (size_t left = state_count - groups_.size(); left > 0; --left) {
    ++std::ranges::max_element(groups_, {}, [](const Group& group) {
        return group.count * state_count / (2 * group.state_count + 1);
      })->state_count;
  }
  std::vector<Group*> by_turn;
  for (Group& group : groups_) by_turn.insert(by_turn.end(), group.state_count, &group);
  for (uint32_t state = 0; state < state_count; ++state) {
    by_turn[reversed_states[state]]->states.push_back(state);
  }
}

void Code::describe(std::string& model) const {
  for (const Group& group : groups_) {
    const uint32_t page = group.symbols.empty() ? 0 : group.symbols[0] / page_size;
    model += {static_cast<char>(group.state_count - 1), static_cast<char>(page * 16 + group.bits)};
    for (const uint16_t symbol : group.symbols) model += static_cast<char>(symbol);
  }
}

Code::Bits Code::write(uint32_t symbol, uint32_t& state) const {
  const auto [number, member] = places_[symbol];
  const Group& group = groups_[number];
  const uint32_t whole = state_count + state;
  uint32_t bits = state_bits + 1 - std::bit_width(group.state_count);
  if (whole >> bits < group.state_count) --bits;
  state = group.states[(whole >> bits) - group.state_count];
  return {member | (whole & ((1U << bits) - 1)) << group.bits, group.bits + bits};
}

}  // namespace bundler::patch
