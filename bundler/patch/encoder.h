#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "bundler/patch/parser.h"
#include "loader/format/patch/model.h"

namespace bundler::patch {

// Objects that are to be patches. `with_pair` calls its argument with one of them and its base.
struct Corpus {
  uint32_t word = 0;
  std::vector<uint64_t> sizes;
  std::function<void(size_t, const std::function<void(const Pair&)>&)> with_pair;
};

// Writes the patches of one corpus. Thread-safe.
class Encoder {
 public:
  // Fits a model to samples. It does not depend on `threads`.
  Encoder(const Corpus& corpus, Search search, unsigned threads);

  std::string model() const { return codebook_.describe(); }

  // Nothing if the patch would have too many gaps for its size. It decodes the patch again, and
  // throws unless that gives the object.
  std::optional<std::string> encode(const Pair& pair) const;

 private:
  Search search_;
  Codebook codebook_;
  std::unique_ptr<const Model> model_;
};

}  // namespace bundler::patch
