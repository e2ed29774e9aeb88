#include "support/host/text_file.h"

#include <algorithm>

#include <fmt/core.h>
#include <llvm/Support/ConvertUTF.h>
#include <llvm/Support/JSON.h>

#include "support/error.h"

namespace kb {
namespace {

void unify_line_ends(std::string& text) {
  size_t out = text.find('\r');
  if (out == std::string::npos) return;
  for (size_t in = out; in < text.size(); ++in) {
    if (text[in] == '\r') {
      // Python's csv module doubles the CR when its file is not opened with newline="".
      const std::string_view rest = std::string_view(text).substr(in);
      if (rest.starts_with("\r\n") || rest.starts_with("\r\r\n")) continue;
    }
    text[out++] = text[in] == '\r' ? '\n' : text[in];
  }
  text.resize(out);
}

}  // namespace

std::string decode_text(std::string_view bytes, const std::string& name) {
  const llvm::ArrayRef<char> source(bytes.data(), bytes.size());
  std::string text;
  if (!llvm::hasUTF16ByteOrderMark(source)) {
    text = bytes.substr(bytes.starts_with("\xef\xbb\xbf") ? 3 : 0);
  } else if (!llvm::convertUTF16ToUTF8String(source, text)) {
    throw Error(name, "this is not valid UTF-16: save the file as plain text in UTF-8");
  }
  unify_line_ends(text);

  const auto refuse = [&](size_t offset, std::string_view cause) {
    const auto line = std::ranges::count(std::string_view(text).substr(0, offset), '\n') + 1;
    throw Error(fmt::format("{}:{}", name, line),
                fmt::format("{}: save the file as plain text in UTF-8", cause));
  };
  if (size_t at = 0; !llvm::json::isUTF8(text, &at)) refuse(at, "this is not valid UTF-8");
  // A bundle ends each of its texts with a NUL.
  if (const size_t at = text.find('\0'); at != std::string::npos) refuse(at, "a NUL byte");
  return text;
}

}  // namespace kb
