// Sketches suggest bases, a quick trial compression prices each suggestion, and a forest is chosen
// from the prices. An object's closest relatives are all in its own family, so that first forest
// has a root for each family. Later rounds look only nearer the roots, which joins the families up.
// Then some of the saving is given back for quicker reads.
#include "bundler/delta/storage_plan.h"

#include <elf.h>

#include <algorithm>
#include <map>

#include "bundler/delta/frame_encoder.h"
#include "bundler/delta/read_time.h"
#include "bundler/delta/similarity.h"
#include "bundler/patch/encoder.h"
#include "support/checksum.h"
#include "support/host/parallel.h"

namespace bundler {
namespace {

constexpr unsigned ancestor_rounds = 2;
constexpr size_t ancestors_per_round = 3;

// A decoder would take such a base for a trained dictionary. No code object starts like this.
constexpr kb::Bytes zstd_dictionary_magic = "\x37\xa4\x30\xec";

uint32_t word_of(kb::Bytes bytes) {
  if (bytes.size() < sizeof(Elf64_Ehdr) || bytes.size() > patch::max_size ||
      !bytes.starts_with(ELFMAG))
    return 0;
  const uint16_t machine = kb::load<Elf64_Ehdr>(&bytes.front()).e_machine;
  return machine == EM_AMDGPU ? patch::amdgpu_word : machine == EM_CUDA ? patch::cubin_word : 0;
}

class BaseSearch {
 public:
  BaseSearch(ResidentObjects& objects, const Effort& effort, unsigned threads,
             const OnProgress& progress)
      : objects_(objects),
        effort_(effort),
        threads_(threads),
        progress_(progress),
        sketches_(objects.count()),
        checksums_(objects.count()),
        words_(objects.count()),
        choices_(objects.count()),
        tried_(objects.count()),
        forest_(objects.count()) {}

  void survey() {
    kb::parallel_for(objects_.count(), threads_, [&](size_t object) {
      progress_("reading objects", object, objects_.count());
      const auto bytes = objects_.load_and_keep(object);
      sketches_[object] = sketch_of(*bytes);
      checksums_[object] = kb::checksum(*bytes);
      words_[object] = word_of(*bytes);
      choices_[object] = {.size = std::ssize(*bytes),
                          .bytes_alone = trial(*bytes, {}),
                          .uses = static_cast<int64_t>(objects_.uses_of(object))};
    });
    std::map<uint32_t, uint64_t> code_by_word;
    for (size_t object = 0; object < objects_.count(); ++object)
      code_by_word[words_[object]] += objects_.size_of(object);
    for (size_t object = 0; object < objects_.count(); ++object) {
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
      kb::parallel_for(objects_.count(), threads_, [&](size_t object) {
        progress_("comparing objects", round * objects_.count() + object,
                  effort_.rounds * objects_.count());
        price(object, candidates[object]);
      });
      improve_forest(choices_, effort_.limits, forest_);
    }
  }

  void quicken_reads() {
    shorten_chains(choices_, effort_.limits, effort_.time_per_byte, forest_);
    for (unsigned round = 0; round < ancestor_rounds && effort_.time_per_byte != 0; ++round) {
      kb::parallel_for(objects_.count(), threads_,
                       [&](size_t object) { price(object, new_ancestors(object)); });
      shorten_chains(choices_, effort_.limits, effort_.time_per_byte, forest_);
    }
  }

  StoragePlan take_plan() { return {std::move(forest_), std::move(checksums_), std::move(words_)}; }

 private:
  int64_t trial(kb::Bytes bytes, kb::Bytes base) const {
    return std::ssize(encode_frame(bytes, base, effort_.trial_level));
  }

  // Each pair is tried both ways round, so that the search is free to root a tree anywhere.
  std::vector<std::vector<uint32_t>> new_candidates(size_t count) {
    std::vector<unsigned> levels(forest_.size());
    std::ranges::transform(forest_, levels.begin(), &Placement::level);
    const auto similar = find_similar(sketches_, levels, count, threads_);
    std::vector<std::vector<uint32_t>> candidates(objects_.count());
    for (uint32_t object = 0; object < objects_.count(); ++object) {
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
    const auto bytes = objects_.load(object);
    for (const uint32_t base : bases) {
      const auto prefix = objects_.load(base);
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

  ResidentObjects& objects_;
  Effort effort_;
  unsigned threads_;
  const OnProgress& progress_;
  std::vector<Sketch> sketches_;
  std::vector<uint64_t> checksums_;
  std::vector<uint32_t> words_;
  std::vector<StorageOptions> choices_;
  std::vector<std::vector<uint32_t>> tried_;
  std::vector<Placement> forest_;
};

}  // namespace

StoragePlan plan_storage(ResidentObjects& objects, const Effort& effort, unsigned threads,
                         const OnProgress& progress) {
  BaseSearch search(objects, effort, threads, progress);
  search.survey();
  search.choose_bases();
  search.quicken_reads();
  return search.take_plan();
}

}  // namespace bundler
