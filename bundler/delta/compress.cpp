// Stores each object as its difference from a similar one.
//
// Sketches suggest bases, a quick trial compression prices each suggestion, and a forest is chosen
// from the prices. An object's closest relatives are all in its own family, so that first forest
// has a root for each family. Later rounds look only nearer the roots, which joins the families up.
// Then some of the saving is given back for quicker reads.
#include "bundler/delta/compress.h"

#include <elf.h>

#include <algorithm>
#include <map>
#include <memory>
#include <vector>

#include "bundler/delta/effort.h"
#include "bundler/delta/frame_encoder.h"
#include "bundler/delta/read_time.h"
#include "bundler/delta/similarity.h"
#include "bundler/patch/encoder.h"
#include "support/checksum.h"
#include "support/host/parallel.h"

namespace bundler {
namespace {

constexpr uint64_t mebibyte = 1 << 20;
constexpr uint64_t resident_budget = 256 * mebibyte;  // objects kept between passes
constexpr uint64_t batch_budget = 256 * mebibyte;     // objects whose frames wait to be written
constexpr uint64_t worker_budget = 2048 * mebibyte;   // all threads' objects and tables

constexpr unsigned ancestor_rounds = 2;
constexpr size_t ancestors_per_round = 3;

constexpr int64_t frame_overhead = 32;  // about the least that a frame with one difference takes

// Writing a patch takes about 64 bytes for each byte of the trial's frame. So a patch is tried only
// where that frame has no more than this, and no more than half of the object's size.
constexpr int64_t largest_patch_trial = 4 * mebibyte;

// A decoder would take such a base for a trained dictionary. No code object starts like this.
constexpr kb::Bytes zstd_dictionary_magic = "\x37\xa4\x30\xec";

unsigned threads_that_fit(std::span<const UsedObject> objects, unsigned threads) {
  uint64_t largest = 0;
  for (const UsedObject& object : objects) largest = std::max(largest, object.data.size);
  const uint64_t tables = 64 * std::min<uint64_t>(largest / 2, largest_patch_trial) + mebibyte;
  return std::clamp<uint64_t>(worker_budget / (8 * largest + tables), 1, std::max(threads, 1U));
}

// The bytes in one of its instruction words, or 0 if it cannot be a patch.
uint32_t word_of(kb::Bytes bytes) {
  if (bytes.size() < sizeof(Elf64_Ehdr) || bytes.size() > patch::max_size ||
      !bytes.starts_with(ELFMAG))
    return 0;
  const uint16_t machine = kb::load<Elf64_Ehdr>(&bytes.front()).e_machine;
  return machine == EM_AMDGPU ? patch::amdgpu_word : machine == EM_CUDA ? patch::cubin_word : 0;
}

class Compressor {
 public:
  Compressor(std::span<const UsedObject> objects, const Effort& effort, unsigned threads,
             const OnProgress& progress)
      : objects_(objects),
        effort_(effort),
        threads_(threads),
        progress_(progress),
        resident_(objects.size()),
        sketches_(objects.size()),
        checksums_(objects.size()),
        words_(objects.size()),
        choices_(objects.size()),
        tried_(objects.size()),
        forest_(objects.size()),
        models_(objects.size()) {}

  void survey() {
    size_t resident_count = 0;
    for (uint64_t total = 0; resident_count < objects_.size(); ++resident_count) {
      total += objects_[resident_count].data.size;
      if (total > resident_budget) break;
    }
    kb::parallel_for(objects_.size(), threads_, [&](size_t object) {
      report("reading objects", object, objects_.size());
      const Loaded bytes = load(object);
      sketches_[object] = sketch_of(*bytes);
      checksums_[object] = kb::checksum(*bytes);
      words_[object] = word_of(*bytes);
      choices_[object] = {.size = std::ssize(*bytes),
                          .bytes_alone = trial(*bytes, {}),
                          .uses = static_cast<int64_t>(objects_[object].uses)};
      if (object < resident_count) resident_[object] = bytes;
    });
    std::map<uint32_t, uint64_t> code_by_word;
    for (size_t object = 0; object < objects_.size(); ++object)
      code_by_word[words_[object]] += objects_[object].data.size;
    for (size_t object = 0; object < objects_.size(); ++object) {
      choices_[object].takes_any_codec =
          words_[object] != 0 && effort_.least_code_for_patches != 0 &&
          code_by_word[words_[object]] >= effort_.least_code_for_patches;
    }
  }

  void choose_bases() {
    for (unsigned round = 0; round < effort_.rounds; ++round) {
      const auto candidates =
          new_candidates(round == 0 ? effort_.first_candidates : effort_.later_candidates);
      if (round > 0 && std::ranges::all_of(candidates, &std::vector<uint32_t>::empty)) break;
      kb::parallel_for(objects_.size(), threads_, [&](size_t object) {
        report("comparing objects", round * objects_.size() + object,
               effort_.rounds * objects_.size());
        price(object, candidates[object]);
      });
      improve_forest(choices_, effort_.limits, forest_);
    }
  }

  void quicken_reads() {
    shorten_chains(choices_, effort_.limits, effort_.time_per_byte, forest_);
    for (unsigned round = 0; round < ancestor_rounds && effort_.time_per_byte != 0; ++round) {
      kb::parallel_for(objects_.size(), threads_,
                       [&](size_t object) { price(object, new_ancestors(object)); });
      shorten_chains(choices_, effort_.limits, effort_.time_per_byte, forest_);
    }
  }

  std::vector<std::string> fit_models() {
    std::vector<std::string> models;
    for (const uint32_t word : {patch::amdgpu_word, patch::cubin_word}) {
      std::vector<uint32_t> members;
      patch::Corpus corpus = {.word = word};
      for (uint32_t object = 0; object < objects_.size(); ++object) {
        if (codec_of(object) != kb::Codec::patch || words_[object] != word) continue;
        members.push_back(object);
        corpus.sizes.push_back(objects_[object].data.size);
        models_[object] = models.size();
      }
      if (members.empty()) continue;
      report("fitting a model", 0, 1);
      corpus.with_pair = [&](size_t member, const auto& use) {
        const std::optional<uint32_t> base = forest_[members[member]].base;
        use({*load(members[member]), base ? *load(*base) : kb::Bytes()});
      };
      models.push_back(encoders_.emplace_back(corpus, effort_.search, threads_).model());
    }
    return models;
  }

  void encode(const std::function<void(const Frame&)>& write) const {
    const std::vector<uint32_t> order = depth_first_order(forest_);
    for (std::span rest(order); !rest.empty();) {
      size_t count = 0;
      for (uint64_t total = 0; count < rest.size() && (total < batch_budget || count < threads_);) {
        total += objects_[rest[count++]].data.size;
      }
      std::vector<Stored> frames(count);
      kb::parallel_for(count, threads_, [&](size_t i) {
        report("compressing objects", order.size() - rest.size() + i, order.size());
        frames[i] = final_frame(rest[i]);
      });
      for (size_t i = 0; i < count; ++i) {
        write({.object = rest[i],
               .base = forest_[rest[i]].base,
               .checksum = checksums_[rest[i]],
               .codec = frames[i].codec,
               .model = frames[i].codec == kb::Codec::patch ? models_[rest[i]] : 0,
               .bytes = frames[i].bytes});
      }
      rest = rest.subspan(count);
    }
  }

 private:
  using Loaded = std::shared_ptr<const std::string>;

  struct Stored {
    kb::Codec codec = kb::Codec::zstd;
    std::string bytes;
  };

  void report(std::string_view step, uint64_t done, uint64_t total) const {
    if (progress_) progress_(step, done, total);
  }

  Loaded load(size_t object) const {
    if (resident_[object]) return resident_[object];
    return std::make_shared<const std::string>(objects_[object].data.read());
  }

  int64_t trial(kb::Bytes bytes, kb::Bytes base) const {
    return std::ssize(encode_frame(bytes, base, effort_.trial_level));
  }

  // Each pair is tried both ways round, so that the search is free to root a tree anywhere.
  std::vector<std::vector<uint32_t>> new_candidates(size_t count) {
    std::vector<unsigned> levels(forest_.size());
    std::ranges::transform(forest_, levels.begin(), &Placement::level);
    const auto similar = find_similar(sketches_, levels, count, threads_);
    std::vector<std::vector<uint32_t>> candidates(objects_.size());
    for (uint32_t object = 0; object < objects_.size(); ++object) {
      for (const uint32_t other : similar[object]) {
        if (std::ranges::count(tried_[object], other) != 0) continue;
        for (const auto& [user, base] : {std::pair(object, other), std::pair(other, object)}) {
          tried_[user].push_back(base);
          candidates[user].push_back(base);
        }
      }
    }
    return candidates;
  }

  // They are the likeliest bases with shorter chains.
  std::vector<uint32_t> new_ancestors(size_t object) {
    std::vector<uint32_t> ancestors;
    for (auto base = forest_[object].base; base && ancestors.size() < ancestors_per_round;
         base = forest_[*base].base) {
      if (std::ranges::count(tried_[object], *base) != 0) continue;
      tried_[object].push_back(*base);
      ancestors.push_back(*base);
    }
    return ancestors;
  }

  void price(size_t object, std::span<const uint32_t> bases) {
    if (bases.empty()) return;
    StorageOptions& choices = choices_[object];
    const Loaded bytes = load(object);
    for (const uint32_t base : bases) {
      const Loaded prefix = load(base);
      if (prefix->starts_with(zstd_dictionary_magic)) continue;
      const int64_t size = trial(*bytes, *prefix);
      // A base that saves less than this is not worth decoding.
      if (size < choices.bytes_alone - choices.bytes_alone / 16 &&
          effort_.limits.repays(std::ssize(*prefix), choices.bytes_alone - size)) {
        choices.deltas.push_back({base, size});
      }
    }
    std::ranges::stable_sort(choices.deltas, {}, &Delta::bytes);
  }

  kb::Codec codec_of(uint32_t object) const {
    const Placement& place = forest_[object];
    if (place.base && objects_[*place.base].data.size > patch::max_size) return kb::Codec::zstd;
    if (place.bytes > std::min(choices_[object].size / 2, largest_patch_trial))
      return kb::Codec::zstd;
    return place.codec;
  }

  int final_level(uint32_t object) const {
    const int64_t size = choices_[object].size;
    const int64_t bytes = forest_[object].bytes;
    if (bytes > size - size / 64) return effort_.trial_level;  // it does not compress
    return bytes < frame_overhead + size / 128 ? effort_.near_copy_level : effort_.final_level;
  }

  // The codec was chosen from an estimate. Where that was far off, zstd takes over.
  Stored final_frame(uint32_t object) const {
    const Placement& place = forest_[object];
    const Loaded bytes = load(object);
    const Loaded base = place.base ? load(*place.base) : nullptr;
    const patch::Pair pair = {*bytes, base ? *base : kb::Bytes()};
    const kb::Codec codec = codec_of(object);
    if (codec == kb::Codec::patch) {
      std::optional<std::string> frame = encoders_[models_[object]].encode(pair);
      if (frame && std::ssize(*frame) <= place.bytes) return {codec, std::move(*frame)};
    } else if (codec == kb::Codec::lz4) {
      std::string frame = encode_lz4_block(pair.object, pair.base);
      if (std::ssize(frame) <= 3 * place.bytes) return {codec, std::move(frame)};
    }
    return {kb::Codec::zstd, encode_frame(pair.object, pair.base, final_level(object))};
  }

  std::span<const UsedObject> objects_;
  Effort effort_;
  unsigned threads_;
  const OnProgress& progress_;
  std::vector<Loaded> resident_;
  std::vector<Sketch> sketches_;
  std::vector<uint64_t> checksums_;
  std::vector<uint32_t> words_;
  std::vector<StorageOptions> choices_;
  std::vector<std::vector<uint32_t>> tried_;
  std::vector<Placement> forest_;
  std::vector<uint64_t> models_;
  std::vector<patch::Encoder> encoders_;
};

}  // namespace

std::vector<std::string> compress_objects(std::span<const UsedObject> objects,
                                          const Packing& packing,
                                          const std::function<void(const Frame&)>& write,
                                          const OnProgress& progress) {
  if (objects.empty()) return {};
  Compressor compressor(objects, effort_for(packing), threads_that_fit(objects, packing.threads),
                        progress);
  compressor.survey();
  compressor.choose_bases();
  compressor.quicken_reads();
  std::vector<std::string> models = compressor.fit_models();
  compressor.encode(write);
  return models;
}

}  // namespace bundler
