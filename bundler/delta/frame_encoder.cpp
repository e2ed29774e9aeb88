#include "bundler/delta/frame_encoder.h"

#include <lz4hc.h>

#include <algorithm>
#include <bit>
#include <memory>
#include <new>

#include <zstd.h>

#include "support/error.h"

namespace bundler {
namespace {

// Past this, the tables of the quick levels forget most of a base before they get to use it.
constexpr size_t long_distance = 256 << 10;
constexpr int max_window_log = 31;

size_t checked(size_t result) {
  if (ZSTD_isError(result) == 0) return result;
  throw kb::Error(std::string("cannot compress an object: ") + ZSTD_getErrorName(result));
}

// Kept, because making a context takes longer than compressing a small object.
ZSTD_CCtx* thread_context() {
  thread_local const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                                  ZSTD_freeCCtx);
  if (!context) throw std::bad_alloc();
  return context.get();
}

}  // namespace

std::string encode_frame(kb::Bytes bytes, kb::Bytes base, int level) {
  ZSTD_CCtx* const context = thread_context();
  const auto set = [&](ZSTD_cParameter parameter, int value) {
    checked(ZSTD_CCtx_setParameter(context, parameter, value));
  };
  checked(ZSTD_CCtx_reset(context, ZSTD_reset_session_and_parameters));
  set(ZSTD_c_compressionLevel, level);
  set(ZSTD_c_contentSizeFlag, 0);
  if (const size_t reach = base.size() + bytes.size(); reach > long_distance) {
    set(ZSTD_c_windowLog, std::min(static_cast<int>(std::bit_width(reach)), max_window_log));
    set(ZSTD_c_enableLongDistanceMatching, 1);
  }
  checked(ZSTD_CCtx_refPrefix(context, base.data(), base.size()));

  // Not zeroed, so the pages that the frame does not need are never touched.
  const size_t capacity = ZSTD_compressBound(bytes.size());
  const auto frame = std::make_unique_for_overwrite<char[]>(capacity);
  const size_t size =
      checked(ZSTD_compress2(context, frame.get(), capacity, bytes.data(), bytes.size()));
  return {frame.get(), size};
}

std::string encode_lz4_block(kb::Bytes bytes, kb::Bytes base) {
  const std::unique_ptr<LZ4_streamHC_t, decltype(&LZ4_freeStreamHC)> stream(LZ4_createStreamHC(),
                                                                            LZ4_freeStreamHC);
  if (!stream) throw std::bad_alloc();
  // In one piece, since LZ4 finds other matches where a base happens to lie next to the object.
  const std::string joined = std::string(base).append(bytes);
  const auto size = static_cast<int>(bytes.size());
  LZ4_resetStreamHC_fast(stream.get(), LZ4HC_CLEVEL_MAX);
  LZ4_loadDictHC(stream.get(), joined.data(), static_cast<int>(base.size()));
  std::string block(LZ4_compressBound(size), '\0');
  block.resize(LZ4_compress_HC_continue(stream.get(), joined.data() + base.size(), block.data(),
                                        size, static_cast<int>(block.size())));
  if (block.empty()) throw kb::Error("cannot compress an object with LZ4");
  return block;
}

}  // namespace bundler
