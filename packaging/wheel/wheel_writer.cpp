#include "packaging/wheel/wheel_writer.h"

#include <algorithm>

#include <fmt/core.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/Base64.h>
#include <llvm/Support/SHA256.h>

#include "support/host/files.h"

namespace packaging {
namespace {

std::string cell_of(const std::string& name) {
  if (name.find_first_of(",\"\r\n") == name.npos) return name;
  return "\"" + kb::replaced(name, "\"", "\"\"") + "\"";
}

}  // namespace

void WheelWriter::add(const std::string& name, kb::Bytes contents, const ZipOptions& options) {
  zip_.add(name, contents, options);
  if (name.ends_with('/')) return;
  std::string digest =
      llvm::encodeBase64(llvm::SHA256::hash(llvm::arrayRefFromStringRef(contents)));
  std::erase(digest, '=');
  std::ranges::replace(digest, '+', '-');
  std::ranges::replace(digest, '/', '_');
  record_ += fmt::format("{},sha256={},{}\n", cell_of(name), digest, contents.size());
}

void WheelWriter::finish() {
  zip_.add(info_ + "RECORD", record_ + cell_of(info_ + "RECORD") + ",,\n");
  zip_.finish();
}

}  // namespace packaging
