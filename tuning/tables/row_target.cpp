#include "tuning/tables/row_target.h"

#include <algorithm>

#include <fmt/core.h>

#include "support/text.h"
#include "tuning/csv/cells.h"

namespace tuning {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }

// Such as gfx950:xnack-, sm_90, MI300X or "NVIDIA H100", but not the kernel gfx950_gemm.
bool is_gpu_name(std::string_view cell) {
  if (cell.size() < 4 || is_digit(cell[0])) return false;
  const std::string word = kb::to_lower(cell.substr(0, cell.find_first_of(": ")));
  const auto is_model = [&](std::string_view series) {
    return word.starts_with(series) && word.size() >= series.size() + 2 &&
           word.size() <= series.size() + 4 && is_digit(word[series.size()]) &&
           is_digit(word[series.size() + 1]);
  };
  return is_model("gfx") || is_model("sm_") || is_model("mi") || kb::find_arch(word) != nullptr ||
         word.starts_with("amd_instinct") ||
         (word.size() < cell.size() && (word == "amd" || word == "nvidia"));
}

std::string letters_of(std::string_view name) {
  std::string letters = kb::to_lower(name);
  std::erase_if(letters, [](char c) { return c < 'a' || c > 'z'; });
  return letters;
}

// Counts look like any other setting, so only the name tells: CUs, num_cu, sm_count and so on.
bool is_count_column(std::string_view name) {
  const std::string letters = letters_of(name);
  std::string_view unit = letters;
  for (const std::string_view word :
       {"gpu", "device", "max", "total", "number", "num", "of", "count", "n"}) {
    if (unit.starts_with(word)) unit.remove_prefix(word.size());
  }
  for (const std::string_view word : {"s", "num", "count"}) {
    if (unit.ends_with(word)) unit.remove_suffix(word.size());
  }
  return unit == "cu" || unit == "computeunit" || unit == "multiprocessor" ||
         (unit == "sm" && letters != unit);
}

}  // namespace

// Merging tables in pandas fills an absent gfx or cu_num with 0.
bool names_arch(std::string_view gfx) { return !is_missing(gfx) && gfx != "0" && gfx != "0.0"; }

std::string arch_of_row(std::string_view gfx, uint32_t cu_count, const Rules& rules) {
  if (names_arch(gfx)) {
    const kb::Gpu gpu = kb::parse_gpu(without_comment(gfx));
    if (gpu.cu_count != 0 || kb::is_generic(gpu.id.arch)) {
      throw kb::Error(fmt::format("{} is {}, which is not the arch of a GPU", rules.gfx_column,
                                  kb::quote(gfx)));
    }
    return gpu.id.arch;
  }
  if (cu_count == 0) return "";
  if (rules.gfx_of_cu_num.contains(cu_count)) return rules.gfx_of_cu_num.at(cu_count);
  if (!rules.default_gfx.empty()) return rules.default_gfx;
  throw kb::Error(
      fmt::format("the row has no {0}, and {1} CUs do not tell which arch it is for: add "
                  "a {0} column, or set the op's default_gfx",
                  rules.gfx_column, cu_count));
}

bool serves(const kb::Target& row, const kb::Target& gpu, const Rules& rules) {
  if (row.arch.empty()) return true;
  return (row.arch == gpu.arch || row.arch == kb::plain_arch(gpu.arch)) &&
         (row.cu_count == 0 || row.cu_count == gpu.cu_count || rules.shares_counts);
}

void warn_of_other_target_columns(const Csv& csv, const std::string& file, const Rules& rules,
                                  kb::Diagnostics& diagnostics) {
  const bool has_arch = csv.find_column(rules.gfx_column).has_value();
  const bool has_count = csv.find_column(rules.cu_num_column).has_value();
  for (size_t column = 0; column < csv.header().size(); ++column) {
    const std::string& name = csv.header()[column];
    if (name.empty() || rules.is_target_column(name) || find_name(rules.key, name) ||
        find_name(rules.kernel_columns, name) || find_name(rules.ignored_columns, name) ||
        find_by_name(rules.types, name)) {
      continue;
    }
    const auto warn = [&](const std::string& meant, std::string_view key) {
      diagnostics.strict_warning(
          file, fmt::format("the column {} does not choose a row's target; only one named {} does. "
                            "Set the op's {} to it, or if it is a setting, give it a type",
                            kb::quote(name), meant, key));
    };
    const auto names_gpu = [&](const Csv::Record& record) {
      return is_gpu_name(csv.cells(record)[column]);
    };
    const std::string letters = letters_of(name);
    if (!has_arch &&
        (letters == "arch" || letters == "gfx" || std::ranges::any_of(csv.records(), names_gpu))) {
      warn(rules.gfx_column, "gfx_column");
    } else if (!has_count && is_count_column(name)) {
      warn(rules.cu_num_column, "cu_num_column");
    }
  }
}

}  // namespace tuning
