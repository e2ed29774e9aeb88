#include "aot/tuner/files/shapes.h"

#include <fmt/core.h>

#include "support/csv_text.h"
#include "support/host/amounts.h"
#include "tuning/tables/row_reader.h"
#include "tuning/tables/row_target.h"

namespace aot {
namespace {

using Key = std::vector<kb::KeyCell>;
using tuning::Csv;

constexpr const char* count_column = "count";

tuning::Names required_columns(const tuning::Rules& rules) {
  tuning::Names names = rules.key;
  std::erase_if(names,
                [&](const auto& name) { return tuning::find_by_name(rules.defaults, name); });
  return names;
}

// 7.168 and 7 168 are no text, but numbers that cannot be read for certain.
bool is_text(std::string_view cell) try {
  return std::holds_alternative<std::string>(tuning::CellReader().key(cell, "", std::nullopt)) &&
         !tuning::looks_like_number(cell);
} catch (const kb::Error&) {
  return false;
}

// As in a build, the majority decides, so that a typo does not turn numbers into text.
kb::ColumnType type_of(const Csv& csv, const tuning::Rules& rules, const std::string& column) {
  if (const auto declared = tuning::find_by_name(rules.types, column)) return *declared;
  const std::optional<size_t> position = csv.find_column(column);
  const std::string otherwise = tuning::find_by_name(rules.defaults, column).value_or("");
  const auto has_text = [&](const Csv::Record& record) {
    return is_text(position ? csv.cells(record)[*position] : otherwise);
  };
  const bool is_mostly_text =
      2 * std::ranges::count_if(csv.records(), has_text) > std::ssize(csv.records());
  return is_mostly_text ? kb::ColumnType::text : kb::ColumnType::integer;
}

// A server writes gfx and cu_num, whatever the op's tables call them.
tuning::Rules rules_for(const Csv& csv, tuning::Rules rules) {
  for (const std::string& column : rules.key) rules.types[column] = type_of(csv, rules, column);
  if (!csv.find_column(rules.gfx_column)) rules.gfx_column = "gfx";
  if (!csv.find_column(rules.cu_num_column)) rules.cu_num_column = "cu_num";
  rules.blank_matches_any = rules.shares_counts = false;
  rules.optional_columns.clear();
  return rules;
}

bool is_table(const Csv& csv, const tuning::Rules& rules) {
  const auto has = [&](const std::string& column) { return csv.find_column(column).has_value(); };
  return has(rules.time_column) || std::ranges::any_of(rules.kernel_columns, has);
}

// The key that a lookup tries first. Where that is rounded, no lookup would find any other row.
Key first_try(Key key, const std::vector<kb::Step>& steps) {
  kb::EncodedKey given{};
  for (size_t i = 0; i < key.size(); ++i) {
    if (const auto* const number = std::get_if<int64_t>(&key[i])) given[i] = *number;
  }
  for (const kb::Step& step : steps) {
    kb::EncodedKey tried = given;
    if (!step.round(given.data(), tried.data())) continue;
    for (const kb::Band& band : step.bands) key[band.column] = tried[band.column];
    break;
  }
  return key;
}

// A table could keep such a text from a spreadsheet only by changing it.
void refuse_formulas(const Key& key) {
  for (const kb::KeyCell& cell : key) {
    const auto* const text = std::get_if<std::string>(&cell);
    if (text == nullptr) continue;
    const std::vector<std::string_view> parts = kb::split(*text, ";");
    if (std::none_of(parts.begin() + 1, parts.end(), kb::starts_formula)) continue;
    throw kb::Error(kb::quote(*text) + " has a formula after its semicolon, which no row may have");
  }
}

class ShapeReader {
 public:
  ShapeReader(const Csv& csv, const OpSpec& op, const kb::Target& target)
      : op_(op), target_(target), rules_(rules_for(csv, op.rules)), csv_(csv) {
    for (const std::string& name : rules_.key) schema_.key.push_back({name, rules_.types.at(name)});
    counts_ =
        csv.find_column(tuning::find_name(rules_.key, count_column) ? "miss_count" : count_column);
  }

  void add(const Csv::Record& record, kb::Diagnostics& diagnostics) {
    const tuning::RowReader::Cells cells = csv_.cells(record);
    if (const kb::Target own = is_table_ ? kb::Target() : reader_.target(cells);
        !tuning::serves(own, target_, rules_)) {
      other_targets.insert(own.cu_count != 0 ? own.str() : own.arch);
      ++other_lines;
      return;
    }
    Key key = first_try(reader_.key(cells, target_.arch), op_.steps);
    for (const std::string& text : reader_.ambiguities(cells, false)) {
      diagnostics.warning(csv_.place(record.line), text);
    }
    const int64_t count = count_in(cells);
    auto known = numbers_.find(key);
    if (known == numbers_.end()) {
      counted_.emplace_back(0, shape_of(key));
      known = numbers_.emplace(std::move(key), counted_.size() - 1).first;
    }
    counted_[known->second].first += static_cast<double>(count);
  }

  size_t size() const { return counted_.size(); }

  Shapes take() {
    std::ranges::stable_sort(counted_, std::greater(), &std::pair<double, Shape>::first);
    Shapes shapes = {schema_.key};
    for (auto& [count, shape] : counted_) shapes.list.push_back(std::move(shape));
    return shapes;
  }

  std::set<std::string> other_targets;
  size_t other_lines = 0;

 private:
  int64_t count_in(tuning::RowReader::Cells cells) const {
    if (!counts_ || tuning::is_missing(cells[*counts_])) return 0;
    return std::get<int64_t>(cells_.key(cells[*counts_], count_column, kb::ColumnType::integer));
  }

  Shape shape_of(const Key& key) const {
    refuse_formulas(key);
    Shape shape = {key, target_scope(target_)};
    for (size_t i = 0; i < key.size(); ++i) {
      shape.scope[schema_.key[i].name] = kb::show_cell(schema_.key[i], key[i]);
    }
    for (const Expression& rule : op_.tune->require) {
      if (rule.evaluate(shape.scope) != 0) continue;
      throw kb::Error(fmt::format("{} does not meet {}, which {} requires",
                                  kb::describe_key(schema_, key), kb::quote(rule.text()),
                                  op_.name));
    }
    return shape;
  }

  const OpSpec& op_;
  const kb::Target& target_;
  tuning::Rules rules_;
  const Csv& csv_;
  tuning::RowReader reader_{csv_, rules_, {}};
  tuning::CellReader cells_{csv_, rules_.measurements};
  bool is_table_ = is_table(csv_, rules_);  // whose shapes are worth tuning on any GPU
  std::optional<size_t> counts_;
  kb::Schema schema_;
  std::map<Key, size_t> numbers_;
  std::vector<std::pair<double, Shape>> counted_;
};

}  // namespace

Shapes read_shapes(const std::string& path, const OpSpec& op, const kb::Target& target,
                   bool keep_going, kb::Diagnostics& diagnostics) {
  const Csv csv(tuning::read_table_bytes(path), path, required_columns(op.rules), diagnostics,
                keep_going);
  csv.warn_of_shifted_cells(diagnostics);
  ShapeReader reader(csv, op, target);
  for (const Csv::Record& record : csv.records()) {
    try {
      reader.add(record, diagnostics);
    } catch (const kb::Error& error) {
      const bool may_be_text = kb::mentions(error.what(), "not a 64-bit integer");
      const std::string cure =
          may_be_text ? "; if the column is text, say so in the op's `types`" : "";
      tuning::report_unreadable({csv.place(record.line), error.what() + cure}, "row", keep_going,
                                diagnostics);
    }
    if (reader.size() > max_shapes) {
      throw kb::Error(path, fmt::format("there are more than {} shapes here", max_shapes));
    }
  }
  diagnostics.checkpoint();

  const std::string others = kb::join(reader.other_targets, ", ");
  if (reader.size() == 0) {
    throw kb::Error(path,
                    "there are no shapes here" +
                        (others.empty() ? "" : " for " + target.str() + ", only for " + others));
  }
  if (!others.empty()) {
    diagnostics.note(fmt::format("leaving out {} for {}, since this GPU is {}",
                                 kb::counted(reader.other_lines, "shape"), others, target.str()));
  }
  return reader.take();
}

}  // namespace aot
