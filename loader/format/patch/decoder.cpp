// Most gaps are a few bytes long, so the time goes to mispredicted branches and to each table
// lookup that waits for the one before. So a short gap and a literal take no branch of their own,
// and the literals have their own bits, which run back from the patch's end, so that no gap waits
// for one.
#include "loader/format/patch/decoder.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "support/load.h"

namespace kb::patch {
namespace {

constexpr size_t chunk = 16;
constexpr size_t short_copy = 2 * chunk;

template <bool RunsBack>
class SymbolReader {
 public:
  explicit SymbolReader(Bytes patch) : start_(RunsBack ? patch.end() : patch.begin()) {
    refill();
    state_ = take(state_bits);
  }

  template <typename Meaning>
  const Meaning& next(const uint8_t* by_context, const State* states, const Meaning* meanings,
                      size_t context) {
    refill();
    const auto& state = states[by_context[context] * size_t{state_count} + state_];
    const Meaning& meaning = meanings[state.first_meaning + take(state.bit_counts % 16)];
    state_ = state.first_next + take(state.bit_counts / 16);
    return meaning;
  }

  // A symbol leaves enough bits for the number that goes with it.
  uint64_t take(unsigned count) {
    const uint64_t taken = bits_ & ((uint64_t{1} << count) - 1);
    bits_ >>= count;
    bits_taken_ += count;
    return taken;
  }

  size_t bits_taken() const { return bits_taken_; }

 private:
  void refill() {
    bits_ = RunsBack ? __builtin_bswap64(load<uint64_t>(start_ - bits_taken_ / 8 - sizeof bits_))
                     : load<uint64_t>(start_ + bits_taken_ / 8);
    bits_ >>= bits_taken_ % 8;
  }

  const char* start_;
  size_t bits_taken_ = 0;
  uint64_t bits_ = 0;
  size_t state_ = 0;
};

// The sources, and reading from them near an end, where a copy must be exact.
class Predictor {
 public:
  Predictor(Bytes base, std::span<char> out)
      : base_(base),
        out_(out),
        starts_{reinterpret_cast<uintptr_t>(out.data()), reinterpret_cast<uintptr_t>(base.data())} {
  }

  // The address of the byte that predicts position 0, were there one.
  uintptr_t origin() const { return starts_[now().in_base] + now().offset; }

  // A gap that ends before this may be copied in whole chunks.
  size_t careless_end() const {
    const std::array<int64_t, 2> ends = {int64_t{now().offset <= -int32_t{chunk}} * max_size,
                                         std::ssize(base_) - now().offset};
    const int64_t end = std::min(ends[now().in_base], std::ssize(out_));
    return std::max<int64_t>(end, short_copy) - short_copy;
  }

  char at(size_t position) const {
    const size_t from = position + now().offset;
    return !now().in_base ? out_[from] : from < base_.size() ? base_[from] : '\0';
  }

  [[gnu::noinline]] void copy(size_t position, size_t count) const {
    const size_t from = position + now().offset;
    char* to = out_.data() + position;
    if (now().in_base) {
      const size_t copied = from < base_.size() ? base_.copy(to, count, from) : 0;
      std::fill_n(to + copied, count - copied, 0);
      return;
    }
    // What has been repeated can be repeated as a whole.
    for (const char* const end = to + count; to != end;) {
      to = std::copy_n(&out_[from], std::min(end - to, to - &out_[from]), to);
    }
  }

  // False if there is no such source, or if the last switch was here too.
  bool switch_to(SwitchMeaning named, uint64_t plain, Event gap, size_t position) {
    sources_.leave(gap);
    const auto distance =
        static_cast<int64_t>((uint64_t{named.top_bits} << named.plain_bits) + plain);
    const int64_t offset = sources_.anchor * int64_t{named.in_base} + distance * named.step;
    const int64_t most = std::array<int64_t, 2>{-least_distance, max_size}[named.in_base];
    sources_.put_first(named.place, {static_cast<int32_t>(offset), named.in_base});
    return std::exchange(last_switch_, position) != position && offset <= most &&
           offset + static_cast<int64_t>(position) >= 0;
  }

 private:
  const Source& now() const { return sources_.latest[0]; }

  Bytes base_;
  std::span<char> out_;
  std::array<uintptr_t, 2> starts_;
  Sources sources_;
  size_t last_switch_ = SIZE_MAX;
};

// Stores through a char* may alias anything, so the loop keeps its own pointers to the tables.
template <typename Meaning>
struct Tables {
  explicit Tables(const Codes<Meaning>& codes)
      : by_context(codes.by_context.data()),
        states(codes.states.get()),
        meanings(codes.meanings.data()) {}

  Meaning next(auto& reader, size_t context) const {
    return reader.next(by_context, states, meanings, context);
  }

  const uint8_t* by_context;
  const State* states;
  const Meaning* meanings;
};

template <uint32_t Word>
bool decode_words(const Model& model, Bytes patch, Bytes base, std::span<char> object) {
  const Tables gap_codes(model.gaps);
  const Tables literal_codes(model.literals);
  SymbolReader<false> front(patch);
  SymbolReader<true> back(patch);
  Predictor predictor(base, object);
  char* const out = object.data();
  uintptr_t origin = predictor.origin();
  size_t careless_end = predictor.careless_end();
  uint32_t differences = 0;
  std::array<uint8_t, 256> difference_from{};
  size_t position = 0;
  size_t context = context_after(new_source, 0, Word);

  for (size_t gaps_left = max_gaps_per_byte * patch.size(); gaps_left > 0; --gaps_left) {
    if (front.bits_taken() + back.bits_taken() > 8 * patch.size()) return false;
    const GapMeaning gap = gap_codes.next(front, context);
    const size_t words = (size_t{gap.top_bits} << gap.plain_bits) + front.take(gap.plain_bits);
    const size_t end = position + words * Word + gap.odd_bytes;
    const size_t phase = position + gap.odd_bytes;  // known sooner than `end`
    const auto gap_class = static_cast<Event>(gap.ending / 2);
    const size_t opcode_at = opcode_position(end, Word);
    uint8_t predicted = 0;
    uint8_t opcode = 0;
    if (end < careless_end) [[likely]] {
      const char* const source =
          reinterpret_cast<const char*>(origin + position);  // NOLINT(performance-no-int-to-ptr)
      const size_t count = end - position;
      size_t done = 0;
      do {
#pragma GCC unroll 4
        for (size_t at = 0; at < short_copy; at += chunk)
          std::memcpy(out + position + done + at, source + done + at, chunk);
        done += short_copy;
      } while (done < count);
      predicted = source[count];
      opcode = *(opcode_at < end ? out + opcode_at : source + (opcode_at - position));
    } else {
      if (end > object.size()) return false;
      predictor.copy(position, end - position);
      if (end == object.size()) return true;
      predicted = predictor.at(end);
      opcode = opcode_at < end ? out[opcode_at] : predictor.at(opcode_at);
    }

    if (gap.ending % 2 == 0) [[likely]] {
      const LiteralMeaning literal =
          literal_codes.next(back, literal_context(gap_class, phase, opcode, Word));
      const uint64_t earlier = differences | uint64_t{difference_from[predicted]} << 32;
      const uint8_t byte =
          literal.value + ((predicted + (earlier >> literal.repeat_shift)) & literal.mask);
      const uint8_t difference = byte - predicted;
      difference_from[predicted] = difference;
      differences = differences << 8 | difference;
      out[end] = static_cast<char>(byte);
      position = end + 1;
      context = context_after(gap_class, phase + 1, Word);
    } else {
      const SwitchMeaning named =
          Tables(model.switches).next(front, context_after(gap_class, phase, Word));
      if (!predictor.switch_to(named, front.take(named.plain_bits), gap_class, end)) return false;
      origin = predictor.origin();
      careless_end = predictor.careless_end();
      position = end;
      context = context_after(event_of_switch(named.place), phase, Word);
    }
  }
  return false;
}

[[gnu::flatten]] bool decode_any(const Model& model, Bytes patch, Bytes base, std::span<char> out) {
  return model.word == amdgpu_word ? decode_words<amdgpu_word>(model, patch, base, out)
                                   : decode_words<cubin_word>(model, patch, base, out);
}

#ifdef __x86_64__
// Without BMI2, each of the many shifts and masks takes several instructions.
[[gnu::flatten, gnu::target("bmi,bmi2")]] bool decode_with_bmi2(const Model& model, Bytes patch,
                                                                Bytes base, std::span<char> out) {
  return decode_any(model, patch, base, out);
}
#endif

}  // namespace

bool decode(const Model& model, Bytes patch, Bytes base, std::span<char> out) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("bmi2")) return decode_with_bmi2(model, patch, base, out);
#endif
  return decode_any(model, patch, base, out);
}

}  // namespace kb::patch
