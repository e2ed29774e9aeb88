#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "support/mapped_file.h"

namespace kb {

struct HttpRequest {
  std::string url;
  std::string token;  // a bearer's; may be empty
  std::chrono::milliseconds timeout{};
  size_t max_response_bytes = 1 << 20;
  std::optional<Bytes> body;  // with one it is a PUT, and otherwise a GET
};

struct HttpResponse {
  long status = 0;  // 0 if no whole answer came
  std::string body;
  std::string error;  // why not; it quotes nothing of the request or the answer
};

// Follows no redirect, so the token goes to no other server. Safe to call from any thread.
HttpResponse send(const HttpRequest& request);

}  // namespace kb
