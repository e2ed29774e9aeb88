// The timed half of packing.py: reads code objects from each kind of store, and prints JSON.
//
//   read_bench archive LISTING OUT     writes an archive of zstd-3 frames, one for each object
//   read_bench first KIND PATH TARGET NAME OFFSET SIZE      the first read of a process
//   read_bench kernel KIND PATH TARGET NAME OFFSET SIZE SYMBOL      also loads a kernel with HIP
//   read_bench next KIND PATH LISTING SEED      the 40 reads after it, picked at random
//   read_bench steady BUNDLE ARCHIVE   later reads from both
//
// Each line of LISTING is a target ID, a name and a file, with tabs between.
#include <dlfcn.h>
#include <lzma.h>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <map>
#include <memory>
#include <numeric>
#include <random>
#include <thread>
#include <vector>

#include <fmt/core.h>
#include <kbundle/kbundle.hpp>
#include <zlib.h>
#include <zstd.h>

#include "support/text.h"

namespace {

using Key = std::pair<std::string, std::string>;  // target ID and name

void require(bool condition, const std::string& what) {
  if (!condition) throw std::runtime_error(what);
}

// Not zeroed, which would slow the baselines for nothing.
struct Buffer {
  explicit Buffer(size_t bytes)
      : data(std::make_unique_for_overwrite<char[]>(bytes)), size(bytes) {}
  std::string_view view() const { return {data.get(), size}; }

  std::unique_ptr<char[]> data;
  size_t size;
};

Buffer read_file(const std::string& path) {
  std::filebuf file;
  require(file.open(path, std::ios::in | std::ios::binary) != nullptr, "cannot open " + path);
  Buffer buffer(file.pubseekoff(0, std::ios::end));
  file.pubseekpos(0);
  file.sgetn(buffer.data.get(), static_cast<std::streamsize>(buffer.size));
  return buffer;
}

template <typename Work>
double seconds(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

int64_t private_bytes() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "RssAnon:") {
  }
  int64_t kibibytes = 0;
  require(static_cast<bool>(status >> kibibytes), "no RssAnon in /proc/self/status");
  return kibibytes * 1024;
}

// For each object: a line with its target ID, name and frame size, then the frame.
void write_archive(const std::string& listing, const std::string& path) {
  std::ifstream lines(listing);
  std::ofstream archive(path, std::ios::binary);
  for (std::string line; std::getline(lines, line);) {
    const auto fields = kb::split(line, "\t");
    const Buffer object = read_file(std::string(fields[2]));
    const Buffer frame(ZSTD_compressBound(object.size));
    const size_t size =
        ZSTD_compress(frame.data.get(), frame.size, object.data.get(), object.size, 3);
    archive << fields[0] << '\t' << fields[1] << '\t' << size << '\n'
            << frame.view().substr(0, size);
  }
  require(archive.flush().good(), "cannot write " + path);
}

// Loaded whole when it is opened, as rocm-kpack does.
class Archive {
 public:
  explicit Archive(const std::string& path) : bytes_(read_file(path)) {
    for (std::string_view rest = bytes_.view(); !rest.empty();) {
      const size_t line = rest.find('\n');
      const auto fields = kb::split(rest.substr(0, line), "\t");
      const size_t size = kb::parse_integer<size_t>(fields[2]).value();
      frames_[Key(fields[0], fields[1])] = rest.substr(line + 1, size);
      rest.remove_prefix(line + 1 + size);
    }
  }

  const std::map<Key, std::string_view>& frames() const { return frames_; }

  void read(const Key& key, const Buffer& out) const {
    const std::string_view frame = frames_.at(key);
    const size_t size =
        ZSTD_decompressDCtx(decoder_.get(), out.data.get(), out.size, frame.data(), frame.size());
    if (ZSTD_isError(size) != 0) throw std::runtime_error(ZSTD_getErrorName(size));
  }

 private:
  Buffer bytes_;
  std::map<Key, std::string_view> frames_;
  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> decoder_{ZSTD_createDCtx(), ZSTD_freeDCtx};
};

struct Bundle : kbundle::Bundle {
  using kbundle::Bundle::Bundle;

  void read(const Key& key, const Buffer& out) const {
    size_t size = 0;
    kbundle::check(kb_read_object(handle(), key.first.c_str(), key.second.c_str(), out.data.get(),
                                  out.size, &size));
  }
};

// The solid stores are decoded only as far as the object's end.
Buffer expand_zstd(std::string_view frame, size_t size) {
  Buffer plain(size);
  const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> decoder(ZSTD_createDCtx(),
                                                                     ZSTD_freeDCtx);
  ZSTD_inBuffer in = {frame.data(), frame.size(), 0};
  ZSTD_outBuffer out = {plain.data.get(), size, 0};
  ZSTD_decompressStream(decoder.get(), &out, &in);
  require(out.pos == size, "zstd stopped short");
  return plain;
}

Buffer expand_xz(std::string_view stream, size_t size) {
  Buffer plain(size);
  lzma_stream decoder = LZMA_STREAM_INIT;
  require(lzma_stream_decoder(&decoder, UINT64_MAX, 0) == LZMA_OK, "cannot start xz");
  decoder.next_in = reinterpret_cast<const uint8_t*>(stream.data());
  decoder.avail_in = stream.size();
  decoder.next_out = reinterpret_cast<uint8_t*>(plain.data.get());
  decoder.avail_out = size;
  require(lzma_code(&decoder, LZMA_RUN) <= LZMA_STREAM_END && decoder.avail_out == 0, "bad xz");
  lzma_end(&decoder);
  return plain;
}

// The HIP that KBUNDLE_HIP_LIBRARY names, with its device started.
class Hip {
 public:
  Hip() {
    const char* const path = std::getenv("KBUNDLE_HIP_LIBRARY");
    library_ = path == nullptr ? nullptr : dlopen(path, RTLD_NOW);
    require(library_ != nullptr, "KBUNDLE_HIP_LIBRARY names no HIP");
    call("hipFree", static_cast<void*>(nullptr));
  }

  void load_kernel(std::string_view object, const std::string& symbol) const {
    void* module = nullptr;
    void* function = nullptr;
    call("hipModuleLoadData", &module, &object.front());
    call("hipModuleGetFunction", &function, module, symbol.c_str());
  }

 private:
  template <typename... Arguments>
  void call(const char* name, Arguments... arguments) const {
    const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library_, name));
    require(function != nullptr && function(arguments...) == 0, std::string(name) + " failed");
  }

  void* library_ = nullptr;
};

// `offset` is the object's in what a solid store or a compressed offload bundle expands to.
void time_first_read(const std::string& kind, const std::string& path, const Key& key,
                     size_t offset, size_t size, const std::string& symbol) {
  constexpr size_t ccob_v3_header_size = 32;
  std::optional<Hip> hip;
  if (!symbol.empty()) hip.emplace();
  std::optional<Bundle> bundle;
  std::optional<Archive> archive;
  Buffer out(0);
  const int64_t before = private_bytes();
  const double open = seconds([&] {
    if (kind == "bundle") bundle.emplace(path);
    if (kind == "archive") archive.emplace(path);
  });
  const double read = seconds([&] {
    if (bundle || archive) out = Buffer(size);
    if (bundle) bundle->read(key, out);
    if (archive) archive->read(key, out);
    if (kind == "loose") out = read_file(path);
    if (kind == "xz") out = expand_xz(read_file(path).view(), offset + size);
    if (kind == "solid") out = expand_zstd(read_file(path).view(), offset + size);
    if (kind == "ccob") {
      out = expand_zstd(read_file(path).view().substr(ccob_v3_header_size), offset + size);
    }
    if (hip) hip->load_kernel(out.view().substr(offset), symbol);
  });
  const int64_t memory = private_bytes() - before;
  const std::string_view object = out.view().substr(offset, size);
  fmt::print(R"({{"open": {}, "first": {}, "memory": {}, "crc32": {}}})", open, open + read, memory,
             crc32_z(0, reinterpret_cast<const Bytef*>(object.data()), object.size()));
}

// The mean of the reads that follow a process's first. All of them are checked.
template <typename Store>
void time_next_reads(const std::string& path, const std::string& listing, unsigned seed) {
  constexpr size_t reads = 40;
  std::vector<std::string> lines;
  std::ifstream file(listing);
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  std::ranges::shuffle(lines, std::mt19937(seed));
  lines.resize(std::min(lines.size(), 1 + reads));
  std::vector<std::pair<Key, Buffer>> wanted;
  size_t largest = 0;
  for (const std::string& line : lines) {
    const auto fields = kb::split(line, "\t");
    wanted.emplace_back(Key(fields[0], fields[1]), read_file(std::string(fields[2])));
    largest = std::max(largest, wanted.back().second.size);
  }
  const Buffer out(largest);
  std::fill_n(out.data.get(), largest, 0);

  const Store store(path);
  std::vector<double> times;
  for (const auto& [key, object] : wanted) {
    times.push_back(seconds([&] { store.read(key, out); }));
    require(out.view().starts_with(object.view()), "misread " + key.second);
  }
  fmt::print("{}",
             std::reduce(times.begin() + 1, times.end()) / static_cast<double>(times.size() - 1));
}

template <typename Store>
double median_read(const Store& store, const std::vector<Key>& keys, const Buffer& out) {
  std::vector<double> times;
  times.reserve(keys.size());
  for (const Key& key : keys) times.push_back(seconds([&] { store.read(key, out); }));
  return median(times);
}

// Each thread reads its share of `keys`, over and over, from one open bundle.
double time_threads(const std::string& path, const std::vector<Key>& keys, size_t largest,
                    size_t count) {
  constexpr size_t passes = 8;
  const Bundle bundle(path);
  return seconds([&] {
    std::vector<std::jthread> threads;
    threads.reserve(count);
    for (size_t thread = 0; thread < count; ++thread) {
      threads.emplace_back([&, thread] {
        const Buffer out(largest);
        for (size_t i = thread; i < passes * keys.size(); i += count) {
          bundle.read(keys[i % keys.size()], out);
        }
      });
    }
  });
}

void time_steady_reads(const std::string& path, const Archive& archive) {
  constexpr int rounds = 9;
  std::map<std::string, std::vector<Key>> by_arch;
  std::vector<Key> shuffled;
  size_t largest = 0;
  for (const auto& [key, frame] : archive.frames()) {
    by_arch[key.first].push_back(key);
    shuffled.push_back(key);
    largest = std::max<size_t>(largest, ZSTD_getFrameContentSize(frame.data(), frame.size()));
  }
  std::ranges::shuffle(shuffled, std::mt19937(shuffled.size()));

  const Buffer out(largest);
  std::map<std::string, std::vector<double>> times;
  for (int round = 0; round < rounds; ++round) {
    const Bundle uncached(path);
    kbundle::check(kb_set_cache_budget(uncached.handle(), 0));
    times["one"].push_back(median_read(uncached, shuffled, out));
    times["one_zstd"].push_back(median_read(archive, shuffled, out));
    const auto read_arch = [&](const auto& store, const std::vector<Key>& keys) {
      for (const Key& key : keys) store.read(key, out);
    };
    times["all"].push_back(seconds([&] {
      for (const auto& [arch, keys] : by_arch) read_arch(Bundle(path), keys);
    }));
    times["all_zstd"].push_back(seconds([&] {
      for (const auto& [arch, keys] : by_arch) read_arch(archive, keys);
    }));
    times["one_thread"].push_back(time_threads(path, shuffled, largest, 1));
    times["two_threads"].push_back(time_threads(path, shuffled, largest, 2));
  }
  fmt::print("{{{}}}", kb::join(times, ", ", [](const auto& entry) {
               return fmt::format(R"("{}": {})", entry.first, median(entry.second));
             }));
}

}  // namespace

int main(int count, char** arguments) {
  const std::vector<std::string> words(arguments + 1, arguments + count);
  if (words.size() == 3 && words[0] == "archive") {
    write_archive(words[1], words[2]);
  } else if (words.size() == 3 && words[0] == "steady") {
    time_steady_reads(words[1], Archive(words[2]));
  } else if (words.size() == 5 && words[0] == "next") {
    const auto time = words[1] == "bundle" ? time_next_reads<Bundle> : time_next_reads<Archive>;
    time(words[2], words[3], std::stoul(words[4]));
  } else if ((words.size() == 7 && words[0] == "first") ||
             (words.size() == 8 && words[0] == "kernel")) {
    time_first_read(words[1], words[2], {words[3], words[4]}, std::stoull(words[5]),
                    std::stoull(words[6]), words.size() == 8 ? words[7] : "");
  } else {
    fmt::print(stderr, "read_bench is run by tests/bench/packing.py\n");
    return 2;
  }
}
