#include "bundler/patch/encoder.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <stdexcept>

#include "loader/format/patch/decoder.h"
#include "support/host/parallel.h"

namespace bundler::patch {
namespace {

constexpr uint64_t mebibyte = 1 << 20;
constexpr uint64_t sample_size = mebibyte / 4;
constexpr uint32_t sample_reach = mebibyte;
constexpr uint64_t object_size_per_scale = 32 << 10;

// Prices steer the parse, and the parse sets the prices. Early rounds only need to come near.
struct Round {
  uint64_t one_in;
  uint64_t least_bytes;
  uint64_t most_bytes;
};
constexpr std::array<Round, 3> rounds = {{{48, mebibyte, 4 * mebibyte},
                                          {24, 2 * mebibyte, 16 * mebibyte},
                                          {4, 8 * mebibyte, 96 * mebibyte}}};

struct Sample {
  size_t object;
  uint32_t start;
};

std::vector<Sample> every_nth_sample(const Corpus& corpus, uint64_t nth) {
  std::vector<Sample> samples;
  uint64_t seen = 0;
  for (size_t object = 0; object < corpus.sizes.size(); ++object) {
    for (uint32_t start = 0; start < corpus.sizes[object]; start += sample_size) {
      if (seen++ % nth == nth / 2) samples.push_back({object, start});
    }
  }
  return samples;
}

// Only what lies near it is searched, or else each sample would index the whole of a large pair.
std::vector<Token> parse_sample(const Pair& pair, uint32_t start, const Codebook& codebook,
                                Search search) {
  const uint32_t from = start - std::min(start, sample_reach);
  const auto near = [&](kb::Bytes bytes, size_t end) {
    return bytes.substr(std::min<size_t>(from, bytes.size()), end - from);
  };
  const size_t end = start + sample_size;
  return parse({near(pair.object, end), near(pair.base, end + sample_reach)}, start - from,
               codebook, search);
}

Codebook fit(const Corpus& corpus, Search search, unsigned threads) {
  const uint64_t total = std::reduce(corpus.sizes.begin(), corpus.sizes.end());
  // Setting up the codes must take little time beside decoding one object.
  const auto scale = std::clamp<uint32_t>(total / corpus.sizes.size() / object_size_per_scale, 1,
                                          Codebook::max_scale);
  Codebook codebook(corpus.word);
  for (const Round& round : rounds) {
    const uint64_t bytes = std::clamp(total / round.one_in, round.least_bytes, round.most_bytes);
    const std::vector<Sample> samples =
        every_nth_sample(corpus, std::max<uint64_t>(total / bytes, 1));
    std::vector<std::vector<Token>> tokens(samples.size());
    kb::parallel_for(samples.size(), threads, [&](size_t sample) {
      corpus.with_pair(samples[sample].object, [&](const Pair& pair) {
        tokens[sample] = parse_sample(pair, samples[sample].start, codebook, search);
      });
    });
    codebook = Codebook(corpus.word, tokens, &round == &rounds.back() ? scale : 1);
  }
  return codebook;
}

// The bits of the literals, or of all the other tokens.
std::string write_bits(std::span<const Token> tokens, bool are_literals, const Codebook& codebook) {
  std::vector<Code::Bits> fields;
  uint32_t state = 0;
  for (size_t at = tokens.size(); at-- > 0;) {
    const Token& token = tokens[at];
    if ((token.alphabet == literals) != are_literals) continue;
    if (token.plain_count != 0) fields.push_back({token.plain, token.plain_count});
    fields.push_back(codebook.code(token.alphabet, token.context).write(token.symbol, state));
  }
  fields.push_back({state, state_bits});

  std::string bytes;
  uint64_t pending = 0;
  uint32_t count = 0;
  for (; !fields.empty(); fields.pop_back()) {
    pending |= uint64_t{fields.back().value} << count;
    for (count += fields.back().count; count >= 8; count -= 8, pending >>= 8)
      bytes += static_cast<char>(pending);
  }
  if (count > 0) bytes += static_cast<char>(pending);
  return bytes;
}

}  // namespace

Encoder::Encoder(const Corpus& corpus, Search search, unsigned threads)
    : search_(search), codebook_(fit(corpus, search, threads)), model_(read_model(model())) {
  if (!model_) throw std::logic_error("a model of patches cannot be read back");
}

std::optional<std::string> Encoder::encode(const Pair& pair) const {
  const std::vector<Token> tokens = parse(pair, 0, codebook_, search_);
  const std::string back = write_bits(tokens, true, codebook_);
  std::string patch = write_bits(tokens, false, codebook_).append(back.rbegin(), back.rend());
  const auto gap_count = static_cast<size_t>(std::ranges::count(tokens, gaps, &Token::alphabet));
  if (gap_count > max_gaps_per_byte * patch.size()) return std::nullopt;

  const std::string margin(read_margin, '\0');
  const std::string padded = margin + patch + margin;
  std::string decoded(pair.object.size(), '\0');
  if (!decode(*model_, kb::Bytes(padded).substr(read_margin, patch.size()), pair.base, decoded) ||
      decoded != pair.object) {
    throw std::logic_error("a patch does not decode to its object");
  }
  return patch;
}

}  // namespace bundler::patch
