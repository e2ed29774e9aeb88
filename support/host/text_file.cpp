#include "support/host/text_file.h"

#include <algorithm>
#include <tuple>

#include <fmt/core.h>
#include <llvm/Support/ConvertUTF.h>
#include <llvm/Support/JSON.h>

#include "support/error.h"
#include "support/host/files.h"
#include "support/host/transcript.h"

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

std::string read_input(const std::string& path, size_t limit, std::string_view kind) try {
  struct stat before{};
  if (stat(path.c_str(), &before) != 0) throw io_error(path, "open");
  if (!S_ISREG(before.st_mode)) throw Error(Error::io_failure, path, "not a regular file");
  if (static_cast<size_t>(before.st_size) > limit) {
    throw Error(path, fmt::format("{} may have at most {} bytes", kind, limit));
  }
  std::optional<std::string> bytes = read_file(path, &before);
  const auto version = [](const struct stat& file) {
    return std::tuple(file.st_size, file.st_mtim.tv_sec, file.st_mtim.tv_nsec);
  };
  // One that was replaced by a rename has been read whole.
  if (struct stat after{}; stat(path.c_str(), &after) == 0 && after.st_ino == before.st_ino &&
                           version(after) != version(before)) {
    throw Error(Error::io_failure, path, "the file changed while it was read");
  }
  if (!bytes) throw io_error(path, "read");
  return std::move(*bytes);
} catch (const Error&) {
  spoil_transcript();  // a caller may go on without the file
  throw;
}

std::string decode_text(std::string_view bytes, const std::string& name) {
  const llvm::ArrayRef<char> source(bytes.data(), bytes.size());
  std::string text;
  if (!llvm::hasUTF16ByteOrderMark(source)) {
    text = bytes.substr(bytes.starts_with("\xef\xbb\xbf") ? 3 : 0);
  } else if (!llvm::convertUTF16ToUTF8String(source, text)) {
    throw Error(name, "this is not valid UTF-16: save the file as plain text in UTF-8");
  }
  unify_line_ends(text);

  const auto place = [&](size_t offset) {
    const auto line = std::ranges::count(std::string_view(text).substr(0, offset), '\n') + 1;
    return fmt::format("{}:{}", name, line);
  };
  const auto refuse = [&](size_t offset, std::string_view cause) {
    throw Error(place(offset), fmt::format("{}: save the file as plain text in UTF-8", cause));
  };
  if (size_t at = 0; !llvm::json::isUTF8(text, &at)) refuse(at, "this is not valid UTF-8");
  // A bundle ends each of its texts with a NUL.
  if (const size_t at = text.find('\0'); at != std::string::npos) refuse(at, "a NUL byte");
  // Git's other two markers are also the underline of a title, and a blank row.
  for (const std::string_view marker : {"<<<<<<<", ">>>>>>>"}) {
    for (size_t at = 0; (at = text.find(marker, at)) != std::string::npos; at += marker.size()) {
      const char next = text[at + marker.size()];
      if ((at == 0 || text[at - 1] == '\n') && next != marker.front()) {
        throw Error(place(at), std::string(merge_conflict));
      }
    }
  }
  return text;
}

}  // namespace kb
