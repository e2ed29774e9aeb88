// Sizes and times, as flags give them. Both must be more than 0, or a UsageError at `flag` says so.
#pragma once

#include <chrono>
#include <cmath>
#include <map>
#include <optional>
#include <string>

#include "support/host/usage_error.h"
#include "support/text.h"

namespace aot {

using Units = std::map<std::string, double>;

// 0 unless `text` is a number and one of the `units`, and fits.
inline double parse_amount(const std::string& text, const Units& units) {
  double number = 0;
  const auto [rest, error] =
      std::from_chars(text.data(), text.data() + text.size(), number, std::chars_format::fixed);
  const auto unit = units.find(kb::to_lower(kb::trim(rest)));
  if (error != std::errc() || unit == units.end()) return 0;
  return number * unit->second < 0x1p63 ? number * unit->second : 0;
}

inline uint64_t parse_size(const std::string& flag, const std::string& text) {
  Units units = {{"", 1}, {"b", 1}};
  double decimal = 1;
  double binary = 1;
  for (const std::string prefix : {"k", "m", "g", "t"}) {
    units[prefix] = units[prefix + "b"] = decimal *= 1000;
    units[prefix + "ib"] = binary *= 1024;
  }
  if (const double bytes = parse_amount(text, units); bytes >= 1) return std::llround(bytes);
  throw kb::UsageError(flag, kb::quote(text) + " is not a size such as 500000, 2.4MB or 2GiB");
}

inline std::chrono::duration<double> parse_duration(const std::string& flag,
                                                    const std::string& text) {
  const double seconds =
      parse_amount(text, {{"", 1}, {"s", 1}, {"m", 60}, {"h", 3600}, {"d", 86400}});
  if (seconds > 0) return std::chrono::duration<double>(seconds);
  throw kb::UsageError(flag, kb::quote(text) + " is not a time such as 90s, 10m, 2h or 30d");
}

}  // namespace aot
