// Counts, sizes and times as people write and read them.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace kb {

// Both must be more than 0, or a UsageError at `flag` says so.
uint64_t parse_size(const std::string& flag, const std::string& text);  // "2.4MB", "2GiB"
std::chrono::duration<double> parse_duration(const std::string& flag, const std::string& text);

std::string show_count(uint64_t count);                      // "54,013"
std::string counted(uint64_t count, std::string_view noun);  // "1 row", "54,013 rows"
std::string show_bytes(uint64_t bytes);                      // "1.93 MB"

}  // namespace kb
