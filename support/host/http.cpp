// libcurl and its thirty libraries take longer to load than a cache hit does, so it is opened at
// the first request.
#include "support/host/http.h"

#include <curl/curl.h>
#include <dlfcn.h>

#include <memory>

namespace kb {
namespace {

struct Curl {
  template <typename Function>
  Function* find(const char* name) const {
    return library == nullptr ? nullptr : reinterpret_cast<Function*>(dlsym(library, name));
  }

  void* library = dlopen("libcurl.so.4", RTLD_NOW | RTLD_LOCAL);
// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares `name`
#define FUNCTION(name) decltype(&curl_##name) name = find<decltype(curl_##name)>("curl_" #name)
  FUNCTION(global_init);
  FUNCTION(easy_init);
  FUNCTION(easy_reset);
  FUNCTION(easy_setopt);
  FUNCTION(easy_perform);
  FUNCTION(easy_getinfo);
  FUNCTION(easy_strerror);
  FUNCTION(easy_cleanup);
  FUNCTION(slist_append);
  FUNCTION(slist_free_all);
#undef FUNCTION
  bool is_ready = library != nullptr && global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK;
};

struct Download {
  std::string& body;
  size_t limit;
};

size_t receive(char* bytes, size_t /*one*/, size_t count, void* state) {
  const Download& download = *static_cast<Download*>(state);
  if (download.body.size() + count > download.limit) return 0;
  download.body.append(bytes, count);
  return count;
}

}  // namespace

HttpResponse send(const HttpRequest& request) {
  static const Curl curl;
  if (!curl.is_ready) return {.error = "libcurl.so.4 cannot be loaded"};
  // It keeps the connection open.
  thread_local const std::unique_ptr<CURL, void (*)(CURL*)> connection(curl.easy_init(),
                                                                       curl.easy_cleanup);
  const auto set = [&](CURLoption option, auto value) {
    curl.easy_setopt(connection.get(), option, value);
  };
  curl.easy_reset(connection.get());
  const std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(
      curl.slist_append(nullptr, "Content-Type: application/octet-stream"), curl.slist_free_all);
  if (!request.token.empty())
    curl.slist_append(headers.get(), ("Authorization: Bearer " + request.token).c_str());

  HttpResponse response;
  Download download = {response.body, request.max_response_bytes};
  set(CURLOPT_URL, request.url.c_str());
  set(CURLOPT_HTTPHEADER, headers.get());
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_TIMEOUT_MS, static_cast<long>(request.timeout.count()));
  set(CURLOPT_WRITEFUNCTION, receive);
  set(CURLOPT_WRITEDATA, &download);
  if (request.body) {
    set(CURLOPT_CUSTOMREQUEST, "PUT");
    set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body->size()));
    set(CURLOPT_POSTFIELDS, std::to_address(request.body->begin()));
  }
  const CURLcode code = curl.easy_perform(connection.get());
  if (code == CURLE_WRITE_ERROR) return {.error = "its answer is too large"};
  if (code != CURLE_OK) return {.error = curl.easy_strerror(code)};
  curl.easy_getinfo(connection.get(), CURLINFO_RESPONSE_CODE, &response.status);
  return response;
}

}  // namespace kb
