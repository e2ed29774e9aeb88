// There are thousands of contexts, and a code is only worth its room and its setting up if many
// symbols use it. So contexts are clustered: the one that its code suits worst starts a new code,
// and every context moves to the code in which it is cheapest.
#include "bundler/patch/codebook.h"

#include <algorithm>
#include <numeric>
#include <ranges>

namespace bundler::patch {
namespace {

constexpr std::array alphabets = {gaps, switches, literals};
constexpr std::array<uint32_t, alphabet_count> codes_per_scale = {8, 3, 12};
constexpr int64_t least_saving = 300 * one_bit;  // of the context that starts a code

using Counts = std::vector<uint64_t>;

class Clusters {
 public:
  Clusters(Alphabet alphabet, uint32_t word, std::span<const std::vector<Token>> samples)
      : symbols_(symbol_count(alphabet, word)), contexts_(context_count(alphabet, word)) {
    std::vector<std::vector<uint32_t>> counts(contexts_.size());
    for (const Token& token : std::views::join(samples)) {
      if (token.alphabet != alphabet) continue;
      counts[token.context].resize(symbols_);
      ++counts[token.context][token.symbol];
    }
    for (size_t number = 0; number < counts.size(); ++number) {
      Context& context = contexts_[number];
      const uint64_t total = std::reduce(counts[number].begin(), counts[number].end(), uint64_t{0});
      for (uint32_t symbol = 0; symbol < counts[number].size(); ++symbol) {
        const int64_t count = counts[number][symbol];
        if (count == 0) continue;
        context.counts.emplace_back(symbol, count);
        context.price_alone += count * (log2_of(total) - log2_of(count)) + 6 * int64_t{one_bit};
      }
    }
    fit(1);
  }

  void split(uint32_t most) {
    while (counts_.size() < most) {
      const auto saving = [](const Context& one) { return one.price - one.price_alone; };
      Context& worst = *std::ranges::max_element(contexts_, {}, saving);
      if (saving(worst) < least_saving) break;
      worst.cluster = counts_.size();
      fit(counts_.size() + 1);
      for (int round = 0; round < 2; ++round) {
        offer(counts_.size() - 1);
        fit(counts_.size());
      }
    }
    for (int round = 0; round < 3; ++round) {
      for (size_t cluster = 0; cluster < counts_.size(); ++cluster) offer(cluster);
      fit(counts_.size());
    }
  }

  const std::vector<Counts>& counts() const { return counts_; }
  std::vector<uint8_t> by_context() const {
    const auto all = std::views::transform(contexts_, &Context::cluster);
    return {all.begin(), all.end()};
  }

 private:
  struct Context {
    std::vector<std::pair<uint32_t, int64_t>> counts;  // of the symbols that it has
    int64_t price_alone = 0;
    int64_t price = 0;
    uint8_t cluster = 0;
  };

  int64_t price_in(size_t cluster, const Context& context) const {
    int64_t price = 0;
    for (const auto& [symbol, count] : context.counts) price += count * prices_[cluster][symbol];
    return price;
  }

  void fit(size_t clusters) {
    counts_.assign(clusters, Counts(symbols_));
    for (const Context& context : contexts_) {
      for (const auto& [symbol, count] : context.counts) counts_[context.cluster][symbol] += count;
    }
    prices_.assign(clusters, {});
    for (size_t cluster = 0; cluster < clusters; ++cluster) {
      const Counts& counts = counts_[cluster];
      const uint32_t whole = log2_of(4 * std::reduce(counts.begin(), counts.end()) + symbols_);
      for (const uint64_t count : counts) {
        prices_[cluster].push_back(std::min(whole - log2_of(4 * count + 1), 15 * one_bit));
      }
    }
    for (Context& context : contexts_) context.price = price_in(context.cluster, context);
  }

  void offer(size_t cluster) {
    for (Context& context : contexts_) {
      const int64_t price = price_in(cluster, context);
      if (price < context.price) context.cluster = cluster;
      context.price = std::min(context.price, price);
    }
  }

  uint32_t symbols_;
  std::vector<Context> contexts_;
  std::vector<Counts> counts_;
  std::vector<std::vector<uint32_t>> prices_;
};

// Short gaps, recent sources, small differences and repeats are the likely ones.
uint64_t guessed_count(Alphabet alphabet, uint32_t symbol, uint32_t word) {
  if (alphabet == gaps) return 4096 >> std::min(symbol / 2 / word, 6U);
  if (alphabet == switches) return symbol - switch_symbol(recent, 0) < 3 ? 4096 : 128;
  if (symbol >= first_repeat) return 4096;
  return symbol >= first_difference && std::abs(static_cast<int8_t>(symbol)) <= 4 ? 1024 : 128;
}

}  // namespace

Codebook::Codebook(uint32_t word) : word_(word) {
  for (const Alphabet alphabet : alphabets) {
    Counts counts;
    while (counts.size() < symbol_count(alphabet, word))
      counts.push_back(guessed_count(alphabet, counts.size(), word));
    add_code(alphabet, counts);
    by_context_[alphabet].resize(context_count(alphabet, word));
  }
}

Codebook::Codebook(uint32_t word, std::span<const std::vector<Token>> samples, uint32_t scale)
    : word_(word) {
  for (const Alphabet alphabet : alphabets) {
    Clusters clusters(alphabet, word, samples);
    clusters.split(codes_per_scale[alphabet] * scale);
    for (const Counts& counts : clusters.counts()) add_code(alphabet, counts);
    by_context_[alphabet] = clusters.by_context();
  }
}

// Any literal can be written as a plain byte, so its escape needs no more.
void Codebook::add_code(Alphabet alphabet, std::span<const uint64_t> counts) {
  codes_[alphabet].emplace_back(counts, alphabet == literals ? 8 : std::countr_zero(counts.size()));
}

std::string Codebook::describe() const {
  std::string model(1, static_cast<char>(word_));
  for (const Alphabet alphabet : alphabets) {
    model += static_cast<char>(codes_[alphabet].size());
    model.append(by_context_[alphabet].begin(), by_context_[alphabet].end());
    for (const Code& code : codes_[alphabet]) code.describe(model);
  }
  return model;
}

}  // namespace bundler::patch
