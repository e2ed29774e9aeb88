#include "tuning/csv/cells.h"

#include <charconv>
#include <cmath>
#include <limits>

#include <fmt/core.h>

#include "support/text.h"

namespace tuning {
namespace {

using kb::ColumnType;

// A sign, digits, and perhaps a point or a comma with more digits.
struct Decimal {
  bool is_negative = false;
  std::string_view whole;
  char mark = 0;
  std::string_view fraction;

  // 1,024 and 1.024 are each a thousand and more in one country, and one and a bit in another.
  bool may_be_grouped() const {
    return fraction.size() == 3 && whole.size() <= 3 && !whole.starts_with('0');
  }
};

std::optional<Decimal> parse_decimal(std::string_view text) {
  const auto take_digits = [&] {
    const auto* const end = std::ranges::find_if(text, [](char c) { return c < '0' || c > '9'; });
    const std::string_view digits(text.begin(), end);
    text.remove_prefix(digits.size());
    return digits;
  };
  Decimal decimal = {.is_negative = text.starts_with('-')};
  if (text.starts_with('-') || text.starts_with('+')) text.remove_prefix(1);
  decimal.whole = take_digits();
  if (text.starts_with('.') || text.starts_with(',')) {
    decimal.mark = text.front();
    text.remove_prefix(1);
    decimal.fraction = take_digits();
  }
  return text.empty() && !decimal.whole.empty() ? std::optional(decimal) : std::nullopt;
}

// Every key cell comes here. Flattened, the base is a constant, which saves a quarter of the work.
[[gnu::flatten]] std::optional<int64_t> parse_int64(std::string_view text) {
  return kb::parse_integer<int64_t>(text);
}

// "7 168" and "1,048,576", which would otherwise pass for text.
bool has_grouped_digits(std::string_view text) {
  constexpr std::string_view digits = "0123456789";
  const size_t first = text.find_first_not_of(digits);
  if (first == 0 || first > 3) return false;
  text.remove_prefix(first);
  const std::string_view gap = text.substr(0, text.find_first_of(digits));
  constexpr auto gaps =
      std::to_array<std::string_view>({" ", "'", ",", ".", "\xc2\xa0", "\xe2\x80\xaf"});
  if (std::ranges::count(gaps, gap) == 0) return false;
  while (text.starts_with(gap) &&
         std::min(text.find_first_not_of(digits, gap.size()), text.size()) == gap.size() + 3) {
    text.remove_prefix(gap.size() + 3);
  }
  return text.empty();
}

kb::Error ambiguous(std::string_view cell, std::string_view column) {
  return kb::Error(
      fmt::format("{} is {}, which may have separators between thousands: write the "
                  "number with none, or give the column the type \"text\"",
                  column, kb::quote(cell)));
}

std::string checked_text(std::string_view cell, std::string_view column) {
  if (cell.size() > kb::max_name_size) {
    throw kb::Error(
        fmt::format("{} is longer than the limit of {} bytes", column, kb::max_name_size));
  }
  return std::string(cell);
}

}  // namespace

CellReader::CellReader(const Csv& csv, std::span<const std::string> measurements) {
  for (const std::string& name : measurements) {
    const std::optional<size_t> column = csv.find_column(name);
    for (size_t row = 0; column && decimal_mark_ == 0 && row < csv.records().size(); ++row) {
      const auto decimal = parse_decimal(csv.cells(csv.records()[row])[*column]);
      if (decimal && !decimal->may_be_grouped()) decimal_mark_ = decimal->mark;
    }
  }
  if (decimal_mark_ == 0 && csv.delimiter() == ',') decimal_mark_ = '.';
}

std::optional<std::string> CellReader::number(std::string_view cell, std::string_view column,
                                              bool may_be_text) const {
  if (kb::equal_ignoring_case(cell, "true")) return "1";
  if (kb::equal_ignoring_case(cell, "false")) return "0";
  const std::optional<Decimal> decimal = parse_decimal(cell);
  if (!decimal && has_grouped_digits(cell)) throw ambiguous(cell, column);
  if (!decimal || (decimal->whole.size() > 1 && decimal->whole.starts_with('0'))) return {};
  if (decimal->mark != 0 && decimal->mark != decimal_mark_) {
    if (decimal->may_be_grouped()) throw ambiguous(cell, column);
    // 16,20 is a list, unless the file's measurements or the column's type say otherwise.
    if (decimal->mark == ',' && (decimal_mark_ == '.' || may_be_text)) return std::nullopt;
  }
  std::string text(decimal->whole);
  const size_t digits = decimal->fraction.find_last_not_of('0') + 1;
  if (digits > 0) text.append(".").append(decimal->fraction.substr(0, digits));
  return decimal->is_negative && text != "0" ? "-" + text : text;
}

kb::KeyCell CellReader::key(std::string_view cell, std::string_view column,
                            std::optional<ColumnType> type) const {
  if (cell.empty()) return {};
  if (type == ColumnType::text) return checked_text(cell, column);
  std::optional<int64_t> value = parse_int64(cell);
  if (!value) {
    const std::string text = number(cell, column, !type).value_or(std::string(cell));
    value = parse_int64(text);
    if (!value && !type) return checked_text(cell, column);
  }
  const bool is_boolean = type && type != ColumnType::integer;
  if (!value || (is_boolean && *value != 0 && *value != 1)) throw not_of_type(cell, column, *type);
  return *value;
}

std::string CellReader::setting(std::string_view cell, std::string_view column,
                                std::optional<ColumnType> type) const {
  if (cell.empty() || type == ColumnType::text) return checked_text(cell, column);
  if (type) return kb::KeyColumn{.type = *type}.show(std::get<int64_t>(key(cell, column, type)));
  return checked_text(number(cell, column, true).value_or(std::string(cell)), column);
}

double CellReader::time(std::string_view cell, std::string_view column) const {
  constexpr double unmeasured = std::numeric_limits<double>::infinity();
  if (is_missing(cell)) return unmeasured;
  std::string text(cell.substr(cell.starts_with('+') ? 1 : 0));
  if (decimal_mark_ != '.' || text.find(',') != std::string::npos) {
    // Only the order of times matters, so any consistent reading of a lone mark will do.
    const size_t last = text.find_last_of(".,");
    const auto decimal = parse_decimal(text);
    const bool groups_only = decimal && decimal->may_be_grouped() && decimal_mark_ != 0 &&
                             decimal->mark != decimal_mark_;
    if (last != std::string::npos) {
      const char grouping = groups_only == (text[last] == '.') ? '.' : ',';
      std::erase(text, grouping);
      std::ranges::replace(text, ',', '.');
    }
  }
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) {
    throw kb::Error(fmt::format("{} is {}, which is not a number", column, kb::quote(cell)));
  }
  // Tuners write 0 or -1 for a run that failed.
  return value > 0 ? value : unmeasured;
}

bool is_missing(std::string_view cell) {
  if (!cell.empty() && cell[0] >= '0' && cell[0] <= '9') return false;
  constexpr auto spellings = std::to_array<std::string_view>(
      {"", "-", "nan", "none", "null", "na", "n/a", "#n/a", "<na>"});
  return std::ranges::any_of(
      spellings, [&](std::string_view blank) { return kb::equal_ignoring_case(cell, blank); });
}

bool may_be_list(std::string_view cell) {
  const std::optional<Decimal> decimal = parse_decimal(cell);
  return decimal && decimal->mark == ',' && !decimal->whole.starts_with('0') &&
         !decimal->fraction.empty() && !decimal->fraction.starts_with('0');
}

kb::Error not_of_type(std::string_view cell, std::string_view column, ColumnType type) {
  return kb::Error(fmt::format("{} is {}, which is not {}", column, kb::quote(cell),
                               type == ColumnType::integer ? "a 64-bit integer" : "true or false"));
}

}  // namespace tuning
