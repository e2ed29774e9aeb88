// How the tuner and a worker process talk. They share a folder. One writes a file there, and then a
// byte to a FIFO that the other waits on. bench/worker.py does the same in Python.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <string_view>

namespace aot {

constexpr const char* request_file = "/request";
constexpr const char* request_fifo = "/request.fifo";
constexpr const char* answer_file = "/answer";  // the outcome's name, a newline and the text
constexpr const char* answer_fifo = "/answer.fifo";

// `bad_shape` is no fault of a candidate: no other would do better.
enum class Outcome { ok, wrong, failed, crashed, timed_out, not_built, bad_shape };

constexpr auto outcome_names = std::to_array<std::string_view>(
    {"ok", "wrong", "failed", "crashed", "timed out", "not built", "bad shape"});

inline std::string name_of(Outcome outcome) {
  return std::string(outcome_names.at(static_cast<size_t>(outcome)));
}

inline std::optional<Outcome> outcome_named(std::string_view name) {
  const auto* const found = std::ranges::find(outcome_names, name);
  if (found == outcome_names.end()) return std::nullopt;
  return static_cast<Outcome>(found - outcome_names.begin());
}

struct Answer {
  Outcome outcome = Outcome::ok;
  std::string text;  // what was asked for, or else why not

  bool ok() const { return outcome == Outcome::ok; }
};

}  // namespace aot
