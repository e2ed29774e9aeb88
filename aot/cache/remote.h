// A cache that machines share, over HTTP GET and PUT. It is only ever a source of hits: whatever
// goes wrong with it is a miss, and one warning.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "aot/cache/fields.h"

namespace aot {

struct RemoteSettings {
  std::string url;  // with no slash at its end
  std::string token;
  bool is_read_only = false;
  std::chrono::milliseconds timeout{};  // for each request

  // From AITER_AOT_REMOTE_CACHE and its like. Throws a UsageError for a value that makes no sense.
  static std::optional<RemoteSettings> from_environment();
};

// Safe to call from any thread.
class Remote {
 public:
  using Warn = std::function<void(const std::string&)>;

  // Processes with the same `marks`, the start of a path, give one warning between them, and none
  // waits for a server that another has given up on.
  Remote(RemoteSettings settings, std::string marks, Warn warn)
      : settings_(std::move(settings)), marks_(std::move(marks)), warn_(std::move(warn)) {}

  std::optional<std::string> get(std::string_view name) const;
  bool put(std::string_view name, kb::Bytes bytes) const;
  bool is_writable() const { return !settings_.is_read_only && !has("down") && !has("refuses"); }

 private:
  std::string url_of(std::string_view name) const;
  bool has(const char* mark) const;
  bool set(const char* mark) const;  // false if it was set before
  void warn(const std::string& text) const;

  RemoteSettings settings_;
  std::string marks_;
  Warn warn_;
};

}  // namespace aot
