#include "loader/format/bundle_file.h"

#include "loader/format/model/header.h"
#include "loader/format/v1/reader.h"
#include "support/checksum.h"
#include "support/error.h"
#include "support/load.h"

namespace kb {
namespace {

std::unique_ptr<Reader> open_reader(const std::string& name, Bytes bytes) {
  const auto damaged = [&](const std::string& cause) { return Error(KB_DAMAGED, name, cause); };
  if (!has_bundle_magic(bytes)) {
    throw damaged(bytes.empty() ? "not a bundle: it is empty" : "not a bundle");
  }
  if (bytes.size() < sizeof(CommonHeader)) {
    throw damaged("the bundle is cut short within its header");
  }
  // Before the version, so that damage is not taken for a newer format.
  const auto header = load<CommonHeader>(&bytes.front());
  if (checksum(bytes.substr(0, offsetof(CommonHeader, checksum))) != header.checksum) {
    throw damaged("the bundle is damaged: its header fails its checksum");
  }
  switch (header.version) {
    case 1:
    case 2:
      return v1::open_reader(name, bytes);
    default:
      throw Error(KB_UNSUPPORTED_VERSION, name,
                  "the bundle has format version " + std::to_string(header.version) +
                      ", and this loader reads versions 1 and 2");
  }
}

}  // namespace

BundleFile::BundleFile(const std::string& path)
    : path_(path),
      mapping_(std::make_unique<MappedFile>(path)),
      bytes_(mapping_->bytes()),
      reader_(open_reader(path_, bytes_)) {}

BundleFile::BundleFile(std::string name, Bytes bytes)
    : path_(std::move(name)), bytes_(bytes), reader_(open_reader(path_, bytes_)) {}

uint32_t BundleFile::version() const { return load<CommonHeader>(&bytes_.front()).version; }

}  // namespace kb
