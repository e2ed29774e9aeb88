#include "aot/messages.h"

#include <cstdio>

#include <fmt/core.h>

namespace aot {
namespace {

void print(std::string_view place, std::string_view severity, std::string_view text) {
  const std::string line =
      fmt::format("{}: {}: {}\n", place.empty() ? "aiter-aot" : place, severity, text);
  // A message that cannot be written must not fail the work that it is about.
  std::fwrite(line.data(), 1, line.size(), stderr);
}

}  // namespace

void print_error(const kb::Error& error) { print(error.place(), "error", error.cause()); }
void print_warning(std::string_view place, std::string_view text) { print(place, "warning", text); }
void print_note(std::string_view text) { print("", "note", text); }

void print_diagnostic(kb::Severity severity, const kb::Error& message) {
  print(message.place(), severity == kb::Severity::error ? "error" : "warning", message.cause());
}

std::string show_count(uint64_t count) {
  if (count < 1000) return std::to_string(count);
  return fmt::format("{},{:03}", show_count(count / 1000), count % 1000);
}

std::string counted(uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", show_count(count), noun, count == 1 ? "" : "s");
}

std::string show_bytes(uint64_t bytes) {
  const auto size = static_cast<double>(bytes);
  if (bytes < 1000) return fmt::format("{} B", bytes);
  if (bytes < 999'950) return fmt::format("{:.1f} kB", size / 1e3);
  if (bytes < 999'995'000) return fmt::format("{:.2f} MB", size / 1e6);
  return fmt::format("{:.2f} GB", size / 1e9);
}

}  // namespace aot
