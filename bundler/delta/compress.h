#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "bundler/model/compression.h"
#include "loader/format/model/codec.h"
#include "support/host/blob.h"

namespace bundler {

struct UsedObject {
  kb::Blob data;
  uint64_t uses = 0;  // by the rows of tables; the more, the quicker it should be to read
};

struct Packing {
  Compression compression = Compression::balanced;
  Reading reading = Reading::any;
  bool takes_any_codec = false;  // or else only zstd
  unsigned threads = 1;
};

// One object as it is stored. Decoding it needs the bytes of `base`, if any.
struct Frame {
  size_t object = 0;
  std::optional<size_t> base;
  uint64_t checksum = 0;  // of the object's bytes
  kb::Codec codec = kb::Codec::zstd;
  uint64_t model = 0;  // of a patch
  kb::Bytes bytes;
};

// How far a step is. It is called from any thread.
using OnProgress = std::function<void(std::string_view step, uint64_t done, uint64_t total)>;

// Compresses distinct objects, and hands `write` one frame for each, one call at a time and every
// base before the frames that use it. Returns the models of the patches. Nothing depends on the
// number of threads.
std::vector<std::string> compress_objects(std::span<const UsedObject> objects,
                                          const Packing& packing,
                                          const std::function<void(const Frame&)>& write,
                                          const OnProgress& progress = {});

}  // namespace bundler
