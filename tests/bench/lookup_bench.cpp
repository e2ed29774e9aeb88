// Times libkbundle's lookups against a hash map written for one op. tables.py runs it.
//
//   lookup_bench warm BUNDLE OP TARGET ROWS QUERIES   nanoseconds per lookup: ours, then the map's
//   lookup_bench first BUNDLE OP TARGET M N K         microseconds to open, prepare and look up
//
// ROWS and QUERIES hold one key a line, with spaces between the cells.
#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <cstdio>
#include <fstream>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include <kbundle/kbundle.hpp>

namespace {

template <typename Work>
double seconds(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

template <size_t Columns>
std::vector<std::array<kb_value, Columns>> read_keys(const char* path) {
  static std::set<std::string> texts;
  std::vector<std::array<kb_value, Columns>> keys;
  std::ifstream file(path);
  size_t column = 0;
  for (std::string cell; file >> cell; column = (column + 1) % Columns) {
    if (column == 0) keys.emplace_back();
    keys.back()[column] = cell[0] <= '9' ? kb_value{nullptr, std::stoll(cell)}
                                         : kb_value{texts.insert(cell).first->c_str(), 0};
  }
  return keys;
}

template <size_t Numbers, size_t Texts>
struct Key {
  std::array<int64_t, Numbers> numbers;
  std::array<std::string_view, Texts> texts;

  bool operator==(const Key&) const = default;

  struct Hash {
    size_t operator()(const Key& key) const {
      size_t hash = 0;
      const auto mix = [&](size_t value) {
        hash ^= value + 0x9e3779b97f4a7c15 + (hash << 6) + (hash >> 2);
      };
      for (const int64_t number : key.numbers) mix(number);
      for (const std::string_view text : key.texts) mix(std::hash<std::string_view>()(text));
      return hash;
    }
  };
};

int64_t power_of_two(int64_t value) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(value)));
}

struct GemmMap {
  static constexpr size_t columns = 3;
  using Shape = Key<3, 0>;
  std::unordered_map<Shape, int, Shape::Hash> rows;

  void add(const kb_value* key) { rows[{{key[0].number, key[1].number, key[2].number}}] = 1; }

  [[gnu::noinline]] bool find(const kb_value* key) const {
    const int64_t m = key[0].number;
    const int64_t n = key[1].number;
    const auto has = [&](int64_t size) { return rows.contains({{size, n, key[2].number}}); };
    if (has(m)) return true;
    const int64_t spare = m <= 256 ? 15 : m <= 1024 ? 31 : m <= 4096 ? 63 : 127;
    return has((m + spare) & ~spare) || has(m > 8192 && n > 4096 ? 8192 : power_of_two(m));
  }
};

struct MoeMap {
  static constexpr size_t columns = 12;
  using Shape = Key<7, 5>;
  std::unordered_map<Shape, int, Shape::Hash> rows;

  static Shape shape_of(const kb_value* key) {
    return {{key[0].number, key[1].number, key[2].number, key[3].number, key[4].number,
             key[10].number, key[11].number},
            {key[5].text, key[6].text, key[7].text, key[8].text, key[9].text}};
  }

  void add(const kb_value* key) { rows[shape_of(key)] = 1; }

  [[gnu::noinline]] bool find(const kb_value* key) const {
    Shape shape = shape_of(key);
    const auto has = [&](int64_t tier) {
      shape.numbers[0] = tier;
      return rows.contains(shape);
    };
    const int64_t tokens = key[0].number;
    if (tokens < 131072) return has(tokens < 32768 ? power_of_two(tokens) : 32768);
    return has(131072) || has(32768);
  }
};

template <typename Map>
int compare(kb_op* op, const char* rows_path, const char* queries_path) {
  Map map;
  for (const auto& key : read_keys<Map::columns>(rows_path)) map.add(key.data());
  const auto queries = read_keys<Map::columns>(queries_path);
  const auto ours = [&](const kb_value* key) {
    kb_row row;
    return kb_lookup(op, key, Map::columns, &row) == KB_OK;
  };
  const auto theirs = [&](const kb_value* key) { return map.find(key); };
  for (const auto& key : queries) {
    if (ours(key.data()) != theirs(key.data())) throw std::runtime_error("the two disagree");
  }

  size_t hits = 0;
  const auto nanoseconds = [&](auto find) {
    hits = 0;
    const auto run = [&] {
      for (const auto& key : queries) hits += find(key.data()) ? 1 : 0;
    };
    return seconds(run) * 1e9 / static_cast<double>(queries.size());
  };
  std::array<double, 2> best = {1e9, 1e9};
  for (int round = 0; round < 41; ++round) {
    best = {std::min(best[0], nanoseconds(ours)), std::min(best[1], nanoseconds(theirs))};
  }
  std::printf("%f %f %zu\n", best[0], best[1], hits);
  return 0;
}

}  // namespace

int main(int count, char** arguments) {
  if (count == 8 && std::string_view(arguments[1]) == "first") {
    const std::array<kb_value, 3> key = {{{arguments[5], 0}, {arguments[6], 0}, {arguments[7], 0}}};
    kb_bundle* bundle = nullptr;
    const double time = seconds([&] {
      kb_op* op = nullptr;
      kb_row row;
      kbundle::check(kb_open(arguments[2], &bundle));
      kbundle::check(kb_prepare(bundle, arguments[3], arguments[4], 0, &op));
      kbundle::check(kb_lookup(op, key.data(), key.size(), &row));
    });
    kb_close(bundle);
    std::printf("%f\n", time * 1e6);
    return 0;
  }
  if (count != 7) return 2;
  const kbundle::Bundle bundle(arguments[2]);
  kb_op* const op = bundle.op(arguments[3], arguments[4]).handle();
  return std::string_view(arguments[3]).ends_with("moe")
             ? compare<MoeMap>(op, arguments[5], arguments[6])
             : compare<GemmMap>(op, arguments[5], arguments[6]);
}
