#include "support/host/amounts.h"

#include <charconv>
#include <cmath>
#include <map>

#include <fmt/core.h>

#include "support/host/usage_error.h"
#include "support/text.h"

namespace kb {

namespace {

using Units = std::map<std::string, double>;

// 0 unless `text` is a number and one of the `units`, and fits.
double parse_amount(const std::string& text, const Units& units) {
  double number = 0;
  const auto [rest, error] =
      std::from_chars(text.data(), text.data() + text.size(), number, std::chars_format::fixed);
  const auto unit = units.find(to_lower(trim(rest)));
  if (error != std::errc() || unit == units.end()) return 0;
  return number * unit->second < 0x1p63 ? number * unit->second : 0;
}

}  // namespace

uint64_t parse_size(const std::string& flag, const std::string& text) {
  Units units = {{"", 1}, {"b", 1}};
  double decimal = 1;
  double binary = 1;
  for (const std::string prefix : {"k", "m", "g", "t"}) {
    units[prefix] = units[prefix + "b"] = decimal *= 1000;
    units[prefix + "ib"] = binary *= 1024;
  }
  if (const double bytes = parse_amount(text, units); bytes >= 1) return std::llround(bytes);
  throw UsageError(flag, quote(text) + " is not a size such as 500000, 2.4MB or 2GiB");
}

std::chrono::duration<double> parse_duration(const std::string& flag, const std::string& text) {
  const double seconds =
      parse_amount(text, {{"", 1}, {"s", 1}, {"m", 60}, {"h", 3600}, {"d", 86400}});
  if (seconds > 0) return std::chrono::duration<double>(seconds);
  throw UsageError(flag, quote(text) + " is not a time such as 90s, 10m, 2h or 30d");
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

}  // namespace kb
