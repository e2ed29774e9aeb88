// An entry is one zstd frame, of a checksum and then the bytes. Its name in the URL is 64
// hexadecimal digits, as Bazel's servers insist.
#include "aot/cache/remote.h"

#include <fcntl.h>

#include <fmt/core.h>
#include <re2/re2.h>
#include <zstd.h>

#include "aot/cache/store.h"
#include "support/host/amounts.h"
#include "support/host/http.h"
#include "support/host/usage_error.h"

namespace aot {
namespace {

constexpr size_t max_entry_bytes = 1 << 30;

std::string compress(kb::Bytes bytes) {
  std::string frame(ZSTD_compressBound(bytes.size()), '\0');
  frame.resize(ZSTD_compress(frame.data(), frame.size(), bytes.data(), bytes.size(), 3));
  return frame;
}

std::string expand(kb::Bytes frame) {
  const uint64_t size = ZSTD_getFrameContentSize(frame.data(), frame.size());
  std::string bytes(size <= max_entry_bytes ? size : 0, '\0');
  return ZSTD_decompress(bytes.data(), bytes.size(), frame.data(), frame.size()) == size ? bytes
                                                                                         : "";
}

bool read_switch(const char* variable) {
  const std::string value = kb::to_lower(kb::environment(variable).value_or("0"));
  if (value == "1" || value == "true" || value == "yes" || value == "on") return true;
  if (value == "0" || value == "false" || value == "no" || value == "off") return false;
  throw kb::UsageError(variable, kb::quote(value) + " is neither 1 nor 0");
}

std::string problem_with(const kb::HttpResponse& response) {
  return response.error.empty() ? fmt::format("it answered {}", response.status) : response.error;
}

}  // namespace

std::optional<RemoteSettings> RemoteSettings::from_environment() {
  std::optional<std::string> url = kb::environment("AITER_AOT_REMOTE_CACHE");
  if (!url) return std::nullopt;
  // No message quotes the URL or the token, since either may hold a secret.
  if (!RE2::FullMatch(*url, R"((?i)https?://[^\s/?#][^\s?#]*)")) {
    throw kb::UsageError("AITER_AOT_REMOTE_CACHE",
                         "it must be an http:// or https:// URL, with no space, ? or #");
  }
  while (url->ends_with('/')) url->pop_back();
  const std::string token = kb::environment("AITER_AOT_REMOTE_TOKEN").value_or("");
  if (std::ranges::any_of(token, kb::is_control))
    throw kb::UsageError("AITER_AOT_REMOTE_TOKEN", "it has a control character");
  const char* const timeout = "AITER_AOT_REMOTE_TIMEOUT";
  return RemoteSettings{*url, token, read_switch("AITER_AOT_REMOTE_READ_ONLY"),
                        std::chrono::ceil<std::chrono::milliseconds>(
                            kb::parse_duration(timeout, kb::environment(timeout).value_or("10s")))};
}

std::string Remote::url_of(std::string_view name) const {
  return settings_.url + "/" + llvm::toHex(kb::digest_of(name), /*LowerCase=*/true);
}

bool Remote::has(const char* mark) const { return access((marks_ + mark).c_str(), F_OK) == 0; }

bool Remote::set(const char* mark) const {
  const int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
  return static_cast<bool>(kb::Descriptor(open((marks_ + mark).c_str(), flags, 0666)));
}

void Remote::warn(const std::string& text) const {
  if (!set("warned")) return;
  std::string server = settings_.url.substr(settings_.url.find("//") + 2);
  server.erase(0, server.rfind('@') + 1);
  warn_("the remote cache at " + server.substr(0, server.find('/')) + " " + text);
}

std::optional<std::string> Remote::get(std::string_view name) const {
  if (has("down")) return std::nullopt;
  const kb::HttpResponse response = kb::send({.url = url_of(name),
                                              .token = settings_.token,
                                              .timeout = settings_.timeout,
                                              .max_response_bytes = max_entry_bytes});
  if (response.status == 404) return std::nullopt;
  if (response.status != 200) {
    set("down");
    warn("is not used: " + problem_with(response));
    return std::nullopt;
  }
  std::optional<std::string> bytes = unsealed(name, expand(response.body));
  if (!bytes) warn("sent a damaged entry, which is a miss");
  return bytes;
}

bool Remote::put(std::string_view name, kb::Bytes bytes) const {
  if (!is_writable() || bytes.size() >= max_entry_bytes) return false;
  const std::string frame = compress(seal_of(name, bytes).append(bytes));
  const kb::HttpResponse response = kb::send(
      {.url = url_of(name), .token = settings_.token, .timeout = settings_.timeout, .body = frame});
  if (response.status / 100 == 2) return true;
  set(response.error.empty() ? "refuses" : "down");
  warn("is not written to: " + problem_with(response));
  return false;
}

}  // namespace aot
