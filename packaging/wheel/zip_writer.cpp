#include "packaging/wheel/zip_writer.h"

#include <minizip/zip.h>

#include <algorithm>
#include <utility>

#include "support/error.h"

namespace packaging {
namespace {

// minizip's fork, which conda-forge has, differs from zlib's own in its types and field names.
using Offset = decltype(zlib_filefunc64_def().ztell64_file(nullptr, nullptr));

template <typename Info>
Info file_info(uint32_t mode) {
  constexpr uint32_t first_of_january_1980 = 0x21 << 16;
  Info info = {.external_fa = mode << 16};
  if constexpr (requires { info.dos_date; }) {
    info.dos_date = first_of_january_1980;
  } else {
    info.dosDate = first_of_january_1980;
  }
  return info;
}

}  // namespace

ZipWriter::ZipWriter(kb::AtomicFile& file) : file_(file) {
  zlib_filefunc64_def output = {.opaque = this};
  output.zopen64_file = [](void* self, const void*, int) { return self; };
  output.zclose_file = output.zerror_file = [](void*, void*) { return 0; };
  output.ztell64_file = [](void* self, void*) -> Offset {
    return static_cast<ZipWriter*>(self)->position_;
  };
  output.zseek64_file = [](void* self, void*, Offset offset, int origin) -> long {
    static_cast<ZipWriter*>(self)->position_ = offset;
    return origin == ZLIB_FILEFUNC_SEEK_SET ? 0 : -1;
  };
  output.zwrite_file = [](void* self, void*, const void* data, auto size) -> decltype(size) {
    ZipWriter& writer = *static_cast<ZipWriter*>(self);
    try {
      writer.file_.write_at(writer.position_, {static_cast<const char*>(data), size});
    } catch (...) {
      writer.failure_ = std::current_exception();
      return 0;
    }
    writer.position_ += size;
    return size;
  };
  zip_ = zipOpen2_64("", APPEND_STATUS_CREATE, nullptr, &output);
  check(zip_ != nullptr);
}

ZipWriter::~ZipWriter() {
  if (zip_ != nullptr) zipClose(zip_, nullptr);
}

void ZipWriter::add(const std::string& name, kb::Bytes contents, const ZipOptions& options) {
  constexpr uLong made_on_unix = 3 << 8 | 45;
  const auto info = file_info<zip_fileinfo>(options.mode);
  const int needs_zip64 = contents.size() >= UINT32_MAX - (options.deflate ? 1 << 26 : 0) ? 1 : 0;
  constexpr uLong utf8_flag = 1 << 11;
  const bool is_ascii = std::ranges::all_of(name, [](unsigned char c) { return c < 0x80; });
  check(zipOpenNewFileInZip4_64(zip_, name.c_str(), &info, nullptr, 0, nullptr, 0, nullptr,
                                options.deflate ? Z_DEFLATED : 0, options.deflate ? 6 : 0,
                                /*raw=*/0, -MAX_WBITS, DEF_MEM_LEVEL, Z_DEFAULT_STRATEGY, nullptr,
                                0, made_on_unix, is_ascii ? 0 : utf8_flag, needs_zip64) == ZIP_OK);
  while (!contents.empty()) {
    const kb::Bytes piece = contents.substr(0, 1 << 30);
    check(zipWriteInFileInZip(zip_, piece.data(), piece.size()) == ZIP_OK);
    contents.remove_prefix(piece.size());
  }
  check(zipCloseFileInZip(zip_) == ZIP_OK);
}

void ZipWriter::finish() { check(zipClose(std::exchange(zip_, nullptr), nullptr) == ZIP_OK); }

void ZipWriter::check(bool succeeded) const {
  if (failure_) std::rethrow_exception(failure_);
  if (!succeeded) throw kb::Error(kb::Error::io_failure, "cannot write a zip file");
}

}  // namespace packaging
