#include "aot/cache/command_cache.h"

#include <random>
#include <set>

#include <doctest/doctest.h>

#include "aot/toolchain/instance.h"
#include "tests/unit/folder.h"

namespace {

using Names = std::vector<std::string>;

// Few and short, so that the same letters often fall into other fields.
std::string random_word(std::mt19937& random) {
  return Names{"a", "b", "ab", "ba", "aba"}[random() % 5];
}

Names random_words(std::mt19937& random) {
  Names words(random() % 3);
  for (std::string& word : words) word = random_word(random);
  return words;
}

aot::Id whole(const aot::CommandKey& key) {
  return key.family + key.instance + key.flags + key.tools;
}

}  // namespace

TEST_CASE("two jobs have one key only if they are the same job") {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): it must repeat
  std::map<aot::Id,
           std::tuple<std::string, aot::SourceRecipe, std::optional<std::set<std::string>>>>
      seen;
  size_t repeats = 0;
  for (int round = 0; round < 5000; ++round) {
    aot::SourceRecipe recipe = {random_word(random),
                                random() % 2 == 0 ? "" : "a",
                                {},
                                random_words(random),
                                random_words(random)};
    for (const std::string& name : random_words(random)) recipe.defines[name] = "1";
    aot::Job job = {random() % 2 == 0 ? "gfx942" : "gfx950", recipe};
    if (random() % 2 == 0) job.kept_kernels = std::set{random_word(random)};
    job.label = std::to_string(round);

    const std::tuple identity(job.arch, recipe, job.kept_kernels);
    const auto [first, is_new] =
        seen.try_emplace(whole(aot::source_key("clang", job, {"/root"}, "tools")), identity);
    REQUIRE((first->second == identity));
    repeats += is_new ? 0 : 1;
  }
  CHECK(repeats > 0);
}

TEST_CASE("a key does not depend on which run wrote a generated folder") {
  const auto key = [](const std::string& folder) {
    const aot::Job job = {"gfx942",
                          aot::SourceRecipe{folder + "/k.hip", "", {}, {"-I" + folder}, {folder}}};
    return whole(aot::source_key("clang", job, {"/root", {{"made", folder}}}, "tools"));
  };
  CHECK(key("/cache/1") == key("/other/cache/2"));
}

TEST_CASE("through any edits, a hit is what the command would write now") {
  const TestFolder folder;
  const aot::Store store(folder.path() + "/cache");
  const aot::CommandKey key = {aot::id_of("family"), aot::id_of("one"), aot::id_of(""),
                               aot::id_of("")};
  folder.write("k.hip", "#include <v.h>");
  folder.write("late/v.h", "0");
  std::mt19937 random(2);  // NOLINT(bugprone-random-generator-seed): it must repeat
  size_t hits = 0;
  for (int round = 0; round < 60; ++round) {
    const std::string edited = random() % 2 == 0 ? "early/v.h" : "late/v.h";
    folder.write(edited, std::to_string(random() % 3));
    if (random() % 2 == 0) unlink((folder.path() + "/early/v.h").c_str());
    const std::string header = kb::is_file(folder.path() + "/early/v.h") ? "early/v.h" : "late/v.h";
    const std::string value = *kb::read_file(folder.path() + "/" + header);

    aot::CommandCache cache(store, {folder.path()});
    if (const auto entry = cache.find(key, true).entry) {
      ++hits;
      REQUIRE(entry->outputs.size() == 2);
      CHECK(entry->metadata.ends_with("/v.h"));
      CHECK(entry->outputs[0].read() + entry->outputs[1].read() == "object" + value);
      continue;
    }
    cache.start_recording({});
    const aot::Id record =
        cache.recorder().record({.files = {"k.hip", header}, .search_path = {"early", "late"}});
    cache.keep(
        key, {},
        {{kb::Blob::in_memory("object"), kb::Blob::in_memory(value)}, header, false, record});
  }
  CHECK(hits > 20);
}
