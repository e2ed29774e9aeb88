// A beam search. A path follows its source as far as that predicts, so there is only a choice where
// it fails: a literal, or another source. A path is dropped once another has come as far for much
// less, so one long gap ends all its rivals, and a near copy takes little more time than comparing.
#include "bundler/patch/parser.h"

#include <optional>

#include "bundler/patch/source_finder.h"

namespace bundler::patch {
namespace {

constexpr uint64_t margin = 22 * one_bit;  // about what a new source costs, which it may yet repay
constexpr size_t sources_tried = 3;
constexpr size_t most_choices = 1U << 20;  // then the best path is settled, to bound the memory

// What the bytes that a source gets wrong will cost. The further on, the likelier is another
// switch.
uint32_t price_of_errors(const char* predicted, const char* actual) {
  constexpr std::array<uint32_t, SourceFinder::lookahead / 8> eighths = {56, 42, 28, 28,
                                                                         14, 14, 14, 14};
  constexpr uint64_t ones = 0x0101010101010101;
  uint32_t price = 0;
  for (size_t part = 0; part < eighths.size(); ++part) {
    const uint64_t wrong =
        kb::load<uint64_t>(predicted + 8 * part) ^ kb::load<uint64_t>(actual + 8 * part);
    const uint64_t flags = (wrong | ((wrong & 0x7f * ones) + 0x7f * ones)) >> 7 & ones;
    price += (flags * ones >> 56) * eighths[part];
  }
  return price * (one_bit / 8);
}

template <uint32_t Word>
class Parser {
 public:
  Parser(const Pair& pair, uint32_t start, const Codebook& codebook, Search search)
      : pair_(pair),
        codebook_(codebook),
        search_(search),
        finder_(pair, Word, search.depth),
        spelt_to_(start) {
    add_path({}, start, 0, {});
  }

  std::vector<Token> tokens() && {
    std::vector<Path> here;
    for (;;) {
      const uint32_t position = std::ranges::min(paths_, {}, &Path::end).end;
      here.clear();
      uint64_t least_ahead = UINT64_MAX - margin;
      std::erase_if(paths_, [&](const Path& path) {
        if (path.end != position) least_ahead = std::min(least_ahead, path.price);
        if (path.end != position) return false;
        here.insert(std::ranges::upper_bound(here, path.price, {}, &Path::price), path);
        return true;
      });
      if (position == pair_.object.size() || choices_.size() > most_choices) settle(here);
      if (position == pair_.object.size()) break;

      for (const Path& path : here) branch(path);
      if (here[0].price < least_ahead + margin / 2) try_new_sources(here[0]);
      // The paths share one table, so their prices are only near. Spelling uses the true one.
      replace(guessed_replacements_, here[0].history.source(), position);
    }
    tokens_.push_back(spelt_.gap_token(spelt_to_, here[0].gap, false));
    return std::move(tokens_);
  }

 private:
  struct Choice {
    uint32_t before = 0;
    uint32_t gap = 0;
    std::optional<Source> next;  // or else a literal
  };
  struct Path {
    uint64_t price = 0;                 // with the cheaper ending of its last gap
    std::array<uint32_t, 2> endings{};  // what more a literal and a switch cost
    uint32_t end = 0;
    uint32_t gap = 0;
    uint32_t choice = 0;
    History<Word> history;
  };

  void replace(Replacements& replacements, Source source, uint32_t position) const {
    const uint8_t predicted = pair_.predicted(source, position);
    replacements[predicted] = pair_.object[position] - predicted;
  }

  void add_path(const History<Word>& history, uint32_t start, uint64_t price,
                const Choice& choice) {
    const uint32_t gap = pair_.gap(history.source(), start);
    const uint32_t end = start + gap;
    const Token token = history.gap_token(start, gap, false);
    const uint16_t* const endings = codebook_.code(gaps, token.context).prices() + token.symbol;
    const uint32_t least = std::min(endings[0], endings[1]);
    price += least + token.plain_count * one_bit;

    size_t rivals = 0;
    Path* worst = nullptr;
    for (Path& other : paths_) {
      if (other.end >= end && other.price + margin <= price) return;
      if (other.end != end) continue;
      if (other.history.source() == history.source()) {
        worst = &other;
        rivals = search_.paths;
        break;
      }
      ++rivals;
      if (worst == nullptr || other.price > worst->price) worst = &other;
    }
    if (rivals >= search_.paths) {
      if (worst->price <= price) return;
      worst->price = UINT64_MAX;
    }
    std::erase_if(paths_, [&](const Path& other) {
      return other.end <= end && other.price >= price + margin;
    });
    paths_.push_back({price,
                      {endings[0] - least, endings[1] - least},
                      end,
                      gap,
                      static_cast<uint32_t>(choices_.size()),
                      history});
    choices_.push_back(choice);
  }

  void add_switch(const Path& path, Source next) {
    History<Word> history = path.history;
    const uint32_t price = price_of(history.take_switch(next, path.end, path.gap), codebook_);
    add_path(history, path.end, path.price + path.endings[1] + price,
             {path.choice, path.gap, next});
  }

  void branch(const Path& path) {
    History<Word> history = path.history;
    const Token literal =
        history.take_literal(pair_, path.end, path.gap, guessed_replacements_, codebook_);
    add_path(history, path.end + 1, path.price + path.endings[0] + price_of(literal, codebook_),
             {path.choice, path.gap});
    for (const Source recent :
         std::span(path.history.sources.latest).subspan(1, Sources::new_place - 1)) {
      if (pair_.predicted(recent, path.end) == static_cast<uint8_t>(pair_.object[path.end]))
        add_switch(path, recent);
    }
  }

  void try_new_sources(const Path& path) {
    std::array<std::pair<uint32_t, Source>, sources_tried + 1> best;
    size_t count = 0;
    std::pair<uint32_t, Source> longest;
    for (const Source source : finder_.suggest(path.end)) {
      const uint32_t errors = price_of_errors(&pair_.holder_of(source)[path.end + source.offset],
                                              &pair_.object[path.end]);
      if (errors == 0) {
        const uint32_t gap = pair_.gap(source, path.end);
        if (gap > longest.first) longest = {gap, source};
      }
      if (count == sources_tried && errors >= best[count - 1].first) continue;
      const Token token = History(path.history).take_switch(source, path.end, path.gap);
      best[count] = {errors + price_of(token, codebook_), source};
      for (size_t at = count; at > 0 && best[at].first < best[at - 1].first; --at)
        std::swap(best[at], best[at - 1]);
      count = std::min(count + 1, sources_tried);
    }
    if (longest.first != 0) add_switch(path, longest.second);
    for (const auto& [price, source] : std::span(best).first(count)) {
      if (longest.first == 0 || source != longest.second) add_switch(path, source);
    }
  }

  // Spells the best path's choices, and forgets all the others.
  void settle(std::vector<Path>& here) {
    std::vector<uint32_t> made;
    for (uint32_t choice = here[0].choice; choice != 0; choice = choices_[choice].before)
      made.push_back(choice);
    for (; !made.empty(); made.pop_back()) {
      const auto& [before, gap, next] = choices_[made.back()];
      tokens_.push_back(spelt_.gap_token(spelt_to_, gap, next.has_value()));
      spelt_to_ += gap;
      if (next) {
        tokens_.push_back(spelt_.take_switch(*next, spelt_to_, gap));
      } else {
        tokens_.push_back(spelt_.take_literal(pair_, spelt_to_, gap, replacements_, codebook_));
        replace(replacements_, spelt_.source(), spelt_to_++);
      }
    }
    paths_.clear();
    choices_.resize(1);
    here.resize(1);
    here[0].choice = 0;
  }

  Pair pair_;
  const Codebook& codebook_;
  Search search_;
  SourceFinder finder_;
  std::vector<Path> paths_;
  std::vector<Choice> choices_;  // the first stands for all that is spelt
  Replacements guessed_replacements_{};

  std::vector<Token> tokens_;
  uint32_t spelt_to_;
  History<Word> spelt_;
  Replacements replacements_{};
};

}  // namespace

std::vector<Token> parse(const Pair& pair, uint32_t start, const Codebook& codebook,
                         Search search) {
  if (codebook.word() == amdgpu_word)
    return Parser<amdgpu_word>(pair, start, codebook, search).tokens();
  return Parser<cubin_word>(pair, start, codebook, search).tokens();
}

}  // namespace bundler::patch
