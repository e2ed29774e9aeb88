#include "tuning/csv/cells.h"

#include <array>
#include <charconv>
#include <cmath>
#include <limits>

#include <fmt/core.h>

#include "support/text.h"

namespace tuning {
namespace {

using kb::ColumnType;

// A sign, digits, and perhaps a point or a comma with more digits, and perhaps an exponent.
struct Decimal {
  bool is_negative = false;
  std::string_view whole;
  char mark = 0;
  std::string_view fraction;
  std::string_view exponent;  // with its sign, if it has one

  // 1,024 and 1.024 are each a thousand and more in one country, and one and a bit in another.
  bool may_be_grouped() const {
    return exponent.empty() && fraction.size() == 3 && whole.size() <= 3 && !whole.starts_with('0');
  }

  // 16,20 is as good a list of two sizes as it is a number. 0,5 and 2,0 are not.
  bool may_be_list() const {
    return exponent.empty() && mark == ',' && !whole.starts_with('0') && !fraction.empty() &&
           !fraction.starts_with('0');
  }

  // Programs write 1.2e4 or 1e+03, so 12e3 is as likely a piece of a hash.
  bool may_be_name() const { return mark == 0 && !exponent.empty() && exponent[0] >= '0'; }

  // 7.17E+03 is how a spreadsheet may show, and then save, 7168.
  bool may_be_rounded() const {
    const auto power =
        kb::parse_integer<size_t>(exponent.substr(exponent.starts_with('+') ? 1 : 0));
    return !fraction.empty() && power > fraction.size();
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
  if (text.starts_with('e') || text.starts_with('E')) {
    text.remove_prefix(1);
    decimal.exponent = text;
    if (text.starts_with('-') || text.starts_with('+')) text.remove_prefix(1);
    if (take_digits().empty()) return std::nullopt;
  }
  return text.empty() && !decimal.whole.empty() ? std::optional(decimal) : std::nullopt;
}

// The fewest digits that give the same double, since numpy writes 0.1 as 1.000000000000000056e-01.
std::optional<std::string> expand_exponent(const Decimal& decimal) {
  const std::string text = fmt::format("{}{}.{}e{}", decimal.is_negative ? "-" : "", decimal.whole,
                                       decimal.fraction, decimal.exponent);
  double value = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), value).ec != std::errc()) return {};
  if (value == 0) return "0";
  // In full, a larger one would be no number to a compiler.
  const bool is_short = std::abs(value) >= 1e-30 && std::abs(value) < 0x1p63;
  std::array<char, 64> digits{};
  const auto format = is_short ? std::chars_format::fixed : std::chars_format::scientific;
  return std::string(digits.data(), std::to_chars(digits.begin(), digits.end(), value, format).ptr);
}

// (1) and 1-, as accounts write -1, and the minus signs and wide digits of word processors.
bool is_typeset_number(std::string_view cell) {
  const auto is_number = [](std::string_view part) {
    const std::optional<Decimal> decimal = parse_decimal(part);
    return decimal && !decimal->may_be_list();
  };
  if (cell.starts_with('(') && cell.ends_with(')'))
    return is_number(cell.substr(1, cell.size() - 2));
  if (cell.ends_with('-')) return is_number(cell.substr(0, cell.size() - 1));
  for (const std::string_view minus : {"\u2212", "\u2013"}) {
    if (cell.starts_with(minus)) return parse_decimal(cell.substr(minus.size())).has_value();
  }
  const std::string_view first = cell.substr(cell.starts_with('-') ? 1 : 0, 3);
  return first >= "\uff10" && first <= "\uff19";
}

// Whether some cell can only be a number with this decimal mark.
bool shows_mark(const Csv& csv, char mark) {
  return std::ranges::any_of(csv.records(), [&](const Csv::Record& record) {
    return std::ranges::any_of(csv.cells(record), [&](std::string_view cell) {
      const auto decimal = parse_decimal(cell);
      return decimal && decimal->mark == mark && !decimal->may_be_grouped() &&
             !decimal->may_be_list();
    });
  });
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

CellReader::CellReader(const Csv& csv, std::span<const std::string> measurements)
    : delimiter_(csv.delimiter()) {
  char unsure_mark = 0;
  for (const std::string& name : measurements) {
    const std::optional<size_t> column = csv.find_column(name);
    for (size_t row = 0; column && decimal_mark_ == 0 && row < csv.records().size(); ++row) {
      const auto decimal = parse_decimal(without_comment(csv.cells(csv.records()[row])[*column]));
      if (decimal) (decimal->may_be_grouped() ? unsure_mark : decimal_mark_) = decimal->mark;
    }
  }
  // Where every time is like 12,345, a 0,5 elsewhere settles it.
  if (decimal_mark_ == 0 && unsure_mark != 0 && shows_mark(csv, unsure_mark)) {
    decimal_mark_ = unsure_mark;
  }
}

std::optional<std::string> CellReader::number(std::string_view cell, std::string_view column,
                                              bool may_be_text) const {
  cell = without_comment(cell);
  if (kb::equal_ignoring_case(cell, "true")) return "1";
  if (kb::equal_ignoring_case(cell, "false")) return "0";
  const std::optional<Decimal> decimal = parse_decimal(cell);
  if (!decimal && has_grouped_digits(cell)) throw ambiguous(cell, column);
  if (!decimal || (decimal->whole.size() > 1 && decimal->whole.starts_with('0'))) return {};
  if (!decimal->exponent.empty()) return expand_exponent(*decimal);
  if (decimal->mark != 0 && decimal->mark != likely_mark()) {
    if (decimal->may_be_grouped()) throw ambiguous(cell, column);
    // 16,20 is a list, unless the file's measurements or the column's type say otherwise.
    if (decimal->mark == ',' && (likely_mark() == '.' || may_be_text)) return std::nullopt;
  }
  std::string text(decimal->whole);
  const size_t digits = decimal->fraction.find_last_not_of('0') + 1;
  if (digits > 0) text.append(".").append(decimal->fraction.substr(0, digits));
  return decimal->is_negative && text != "0" ? "-" + text : text;
}

std::string CellReader::ambiguity(std::string_view cell, std::string_view column,
                                  std::optional<ColumnType> type) const {
  const auto say = [&](std::string_view why) {
    return fmt::format("{} is {}, which {}", column, kb::quote(cell), why);
  };
  if (is_failed_formula(cell) && !is_missing(cell)) return say("is a formula that failed");
  if (type == ColumnType::text) return "";
  const std::optional<Decimal> decimal = parse_decimal(without_comment(cell));
  if (!decimal && is_typeset_number(cell)) {
    return say(
        "is kept as text: write a number with plain digits after any -, or give the column "
        "the type \"text\"");
  }
  if (!decimal) return "";
  if (decimal->may_be_rounded()) return say("may have been rounded: write all its digits");
  if (type || decimal->mark != ',' || !decimal->exponent.empty()) return "";
  if (decimal_mark_ == ',' && decimal->may_be_list()) {
    return say(
        "is read as a number: if it is a list, give the column the type \"text\", and if "
        "not, write it with a point");
  }
  // Semicolons are the delimiter of the countries that write decimal commas.
  if (decimal_mark_ == 0 && (delimiter_ == ';' || !decimal->may_be_list())) {
    return say(
        "is kept as text: if it is a number, write it with a point, and if not, give the "
        "column the type \"text\"");
  }
  return "";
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
  if (const auto decimal = parse_decimal(cell); decimal && decimal->may_be_name()) {
    return checked_text(cell, column);
  }
  return checked_text(number(cell, column, true).value_or(std::string(cell)), column);
}

double CellReader::time(std::string_view cell, std::string_view column) const {
  constexpr double unmeasured = std::numeric_limits<double>::infinity();
  cell = without_comment(cell);
  if (is_missing(cell)) return unmeasured;
  std::string text(cell.substr(cell.starts_with('+') ? 1 : 0));
  if (likely_mark() != '.' || text.find(',') != std::string::npos) {
    // Only the order of times matters, so any consistent reading of a lone mark will do.
    const size_t last = text.find_last_of(".,");
    const auto decimal = parse_decimal(text);
    const bool groups_only = decimal && decimal->may_be_grouped() && likely_mark() != 0 &&
                             decimal->mark != likely_mark();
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

bool looks_like_number(std::string_view cell) { return parse_decimal(cell).has_value(); }

std::string_view without_comment(std::string_view cell) {
  for (size_t at = 0; at < cell.size(); ++at) {
    if (cell[at] != '#' && cell[at] != '/') continue;
    if (at > 0 && cell[at - 1] != ' ' && cell[at - 1] != '\t') continue;
    const std::string_view rest = cell.substr(at);
    // "see #12" and "#N/A" hold no comment.
    const bool is_hash = rest.starts_with("# ") || (at > 0 && rest.size() > 1 && rest[0] == '#' &&
                                                    (rest[1] < '0' || rest[1] > '9'));
    if (is_hash || rest.starts_with(at > 0 ? "//" : "// ")) return kb::trim(cell.substr(0, at));
  }
  return cell;
}

kb::Error not_of_type(std::string_view cell, std::string_view column, ColumnType type) {
  return kb::Error(fmt::format("{} is {}, which is not {}", column, kb::quote(cell),
                               type == ColumnType::integer ? "a 64-bit integer" : "true or false"));
}

}  // namespace tuning
