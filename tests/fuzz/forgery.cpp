#include "tests/fuzz/forgery.h"

#include <algorithm>
#include <cstring>

#include "loader/format/bundle_file.h"
#include "loader/format/v1/layout.h"
#include "support/checksum.h"
#include "support/error.h"
#include "support/load.h"

namespace probe {
namespace {

using kb::layout::Header;
using kb::layout::page_size;

void store_header(std::string& bundle, Header header) {
  header.header_checksum =
      kb::checksum({reinterpret_cast<const char*>(&header), offsetof(Header, header_checksum)});
  std::memcpy(bundle.data(), &header, sizeof header);
}

void seal_pages(std::string& bundle, const Header& header) {
  bundle.resize(header.index_offset + header.index_size);
  for (uint64_t page = 0; page < kb::layout::page_count(header.index_size); ++page) {
    const kb::Bytes index = kb::Bytes(bundle).substr(header.index_offset, header.index_size);
    const uint64_t sum = kb::checksum(index.substr(page * page_size, page_size));
    bundle.append(reinterpret_cast<const char*>(&sum), sizeof sum);
  }
}

}  // namespace

void reseal(std::string& bundle) {
  if (bundle.size() < sizeof(Header)) return;
  auto header = kb::load<Header>(bundle.data());
  if (header.index_offset >= sizeof(Header) && header.index_offset <= bundle.size() &&
      header.index_size <= bundle.size() - header.index_offset) {
    seal_pages(bundle, header);
  }
  header.file_size = bundle.size();
  store_header(bundle, header);
  try {
    const kb::BundleFile file("", bundle);
    header.frames_checksum = 0;
    for (uint64_t frame = 0; frame < file.frames().size(); ++frame) {
      header.frames_checksum =
          kb::checksum(file.frames().entry(frame).stored, header.frames_checksum);
    }
  } catch (const kb::Error&) {
    return;  // No reader gets as far as that checksum.
  }
  store_header(bundle, header);
}

}  // namespace probe
