// Times libkbundle's lookups against a hash map written for one op. tables.py runs it.
//
//   lookup_bench warm BUNDLE OP TARGET ROWS QUERIES   nanoseconds per lookup: ours, then the map's
//   lookup_bench first BUNDLE OP TARGET M N K         microseconds to open, prepare and look up
//
// ROWS and QUERIES hold one key a line, with spaces between the cells, and then its kernels' names.
// `warm` times a fixed target, and then the active device of the HIP in KBUNDLE_HIP_LIBRARY.
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <cstdio>
#include <cstdlib>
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
struct Lines {
  std::vector<std::array<kb_value, Columns>> keys;
  std::vector<std::string> kernels;  // "first,second,"

  explicit Lines(const char* path) {
    static std::set<std::string> texts;
    std::ifstream file(path);
    size_t column = 0;
    for (std::string cell; file >> cell; column = (column + 1) % (Columns + 1)) {
      if (column == 0) keys.emplace_back();
      if (column == Columns) {
        kernels.push_back(cell == "-" ? "" : cell);
      } else {
        keys.back()[column] = cell[0] <= '9' ? kb_value{nullptr, std::stoll(cell)}
                                             : kb_value{texts.insert(cell).first->c_str(), 0};
      }
    }
  }
};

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

// Each map gives the number of a line of ROWS, or null.
struct GemmMap {
  static constexpr size_t columns = 3;
  using Shape = Key<3, 0>;
  std::unordered_map<Shape, size_t, Shape::Hash> rows;

  static Shape shape_of(const kb_value* key) {
    return {{key[0].number, key[1].number, key[2].number}};
  }

  [[gnu::noinline]] const size_t* find(const kb_value* key) const {
    const int64_t m = key[0].number;
    const int64_t n = key[1].number;
    const auto at = [&](int64_t size) {
      const auto row = rows.find({{size, n, key[2].number}});
      return row == rows.end() ? nullptr : &row->second;
    };
    if (const size_t* row = at(m)) return row;
    const int64_t spare = m <= 256 ? 15 : m <= 1024 ? 31 : m <= 4096 ? 63 : 127;
    if (const size_t* row = at((m + spare) & ~spare)) return row;
    return at(m > 8192 && n > 4096 ? 8192 : power_of_two(m));
  }
};

struct MoeMap {
  static constexpr size_t columns = 12;
  using Shape = Key<7, 5>;
  std::unordered_map<Shape, size_t, Shape::Hash> rows;

  static Shape shape_of(const kb_value* key) {
    return {{key[0].number, key[1].number, key[2].number, key[3].number, key[4].number,
             key[10].number, key[11].number},
            {key[5].text, key[6].text, key[7].text, key[8].text, key[9].text}};
  }

  [[gnu::noinline]] const size_t* find(const kb_value* key) const {
    Shape shape = shape_of(key);
    const auto at = [&](int64_t tier) {
      shape.numbers[0] = tier;
      const auto row = rows.find(shape);
      return row == rows.end() ? nullptr : &row->second;
    };
    const int64_t tokens = key[0].number;
    if (tokens < 131072) return at(tokens < 32768 ? power_of_two(tokens) : 32768);
    const size_t* const row = at(131072);
    return row != nullptr ? row : at(32768);
  }
};

// Throws unless the op and the map both miss, or find a row with the same key and kernels.
template <typename Map>
void check_same_row(kb_op* op, const Map& map, const Lines<Map::columns>& rows,
                    const kb_value* key) {
  kb_row row;
  const kb_status status = kb_lookup(op, key, Map::columns, &row);
  const size_t* const line = map.find(key);
  if (status == KB_NOT_FOUND && line == nullptr) return;
  kbundle::check(status);
  if (line == nullptr) throw std::runtime_error("only the bundle has a row");

  std::array<kb_value, Map::columns> cells{};
  for (size_t i = 0; i < cells.size(); ++i) {
    const char* column = nullptr;
    kbundle::check(kb_row_cell(&row, i, &column, &cells[i]));
  }
  if (Map::shape_of(cells.data()) != Map::shape_of(rows.keys[*line].data()))
    throw std::runtime_error("the two find rows with different keys");
  std::string kernels;
  kb_kernel* kernel = nullptr;
  for (size_t i = 0; kb_row_kernel(&row, i, &kernel) == KB_OK; ++i)
    kernels.append(kb_kernel_name(kernel)).append(",");
  if (kernels != rows.kernels[*line])
    throw std::runtime_error("the bundle has " + kernels + " and the map " + rows.kernels[*line]);
}

using GetDevice = int (*)(int*);

GetDevice hip_get_device() {
  const char* const path = std::getenv("KBUNDLE_HIP_LIBRARY");
  void* const hip = path == nullptr ? nullptr : dlopen(path, RTLD_NOW);
  if (hip == nullptr) throw std::runtime_error("KBUNDLE_HIP_LIBRARY must name a HIP library");
  return reinterpret_cast<GetDevice>(dlsym(hip, "hipGetDevice"));
}

template <typename Map>
int compare(kb_op* fixed, kb_op* active, const char* rows_path, const char* queries_path) {
  const Lines<Map::columns> rows(rows_path);
  std::vector<Map> maps(1);  // by device
  const Map& map = maps.front();
  for (size_t line = 0; line < rows.keys.size(); ++line)
    maps.front().rows.try_emplace(Map::shape_of(rows.keys[line].data()), line);
  const auto queries = Lines<Map::columns>(queries_path).keys;
  for (const auto& key : queries) {
    for (kb_op* op : {fixed, active}) check_same_row(op, map, rows, key.data());
  }

  const auto ours = [](kb_op* op) {
    return [op](const kb_value* key) {
      kb_row row;
      return kb_lookup(op, key, Map::columns, &row) == KB_OK;
    };
  };
  const auto theirs = [&](const kb_value* key) { return map.find(key) != nullptr; };
  const auto theirs_active = [&, get_device = hip_get_device()](const kb_value* key) {
    int device = 0;
    return get_device(&device) == 0 && maps[device].find(key) != nullptr;
  };
  std::set<size_t> hits;
  const auto nanoseconds = [&](auto find) {
    size_t count = 0;
    const double time = seconds([&] {
      for (const auto& key : queries) count += find(key.data()) ? 1 : 0;
    });
    hits.insert(count);
    return time * 1e9 / static_cast<double>(queries.size());
  };
  std::array<double, 4> best = {1e9, 1e9, 1e9, 1e9};
  for (int round = 0; round < 41; ++round) {
    best = {std::min(best[0], nanoseconds(ours(fixed))), std::min(best[1], nanoseconds(theirs)),
            std::min(best[2], nanoseconds(ours(active))),
            std::min(best[3], nanoseconds(theirs_active))};
  }
  if (hits.size() != 1) throw std::runtime_error("the timed passes differ in their hits");
  std::printf("%f %f %f %f %zu\n", best[0], best[1], best[2], best[3], *hits.begin());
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
  kb_op* const fixed = bundle.op(arguments[3], arguments[4]).handle();
  kb_op* const active = bundle.op(arguments[3]).handle();
  return std::string_view(arguments[3]).ends_with("moe")
             ? compare<MoeMap>(fixed, active, arguments[5], arguments[6])
             : compare<GemmMap>(fixed, active, arguments[5], arguments[6]);
}
