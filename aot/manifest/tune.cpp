#include "aot/manifest/tune.h"

#include <fmt/core.h>

#include "aot/manifest/fields.h"
#include "aot/manifest/tune_method.h"
#include "support/host/amounts.h"
#include "support/host/identifier.h"
#include "support/text.h"

namespace aot {
namespace {

using tuning::Names;

constexpr size_t max_combinations = 65536;  // of one op
constexpr int64_t max_repeats = 10000;

// "bm, bn" = [[16, 32], [64, 64]] is one axis that sets two names.
std::vector<Scope> read_axis(const TomlValue& axis, KnownNames& known) {
  Names names;
  for (const std::string_view word : kb::split(axis.name, ",")) {
    const std::string& name = names.emplace_back(kb::trim(word));
    if (!kb::is_identifier(name)) axis.refuse(kb::quote(name) + " is not a plain name");
    if (name == "kernel" || !known.names.insert(name).second)
      axis.refuse(kb::quote(name) + " stands for something else already");
  }
  std::vector<Scope> values;
  for (const TomlValue& item : axis.list()) {
    const auto parts = item.kind == TomlValue::Kind::list ? item.list() : std::span(&item, 1);
    if (parts.size() != names.size()) {
      item.refuse(fmt::format("each item of {} must have {}", kb::quote(axis.name),
                              kb::counted(names.size(), "value")));
    }
    Scope& value = values.emplace_back();
    for (size_t i = 0; i < names.size(); ++i) value[names[i]] = parts[i].any_scalar();
  }
  if (values.empty()) axis.refuse("the axis " + kb::quote(axis.name) + " has no values");
  return values;
}

// `known` gains the axes.
CandidateSpec read_candidates(const TomlValue& fields, const OpSpec& op, const Names& columns,
                              KnownNames& known) {
  fields.allow_only({"kernel", "matrix", "where"});
  CandidateSpec spec = {fields.place};
  for (const TomlValue& axis : entries_in(fields, "matrix")) {
    spec.axes.push_back(read_axis(axis, known));
  }
  for (const std::string& column : columns) {
    if (!known.names.contains(column))
      fields.refuse("the matrix has no axis for the column " + kb::quote(column));
  }
  if (!op.names_kernels()) {
    fields.get("kernel");  // required
    spec.kernel = known.checked(pattern_in(fields, "kernel", Pattern::Use::text));
  } else if (const TomlValue* kernel = fields.find("kernel")) {
    kernel->refuse("the op's own `kernel` names its candidates, from the key and the `columns`");
  }
  spec.where = known.checked(expressions_in(fields, "where"));

  // A row could not say which of two such candidates it stands for.
  for (const TomlValue& axis : entries_in(fields, "matrix")) {
    const auto shows = [&](std::string_view word) {
      return std::ranges::count(spec.kernel.names(), kb::trim(word)) != 0 ||
             std::ranges::count(columns, kb::trim(word)) != 0;
    };
    if (axis.list().size() > 1 && std::ranges::none_of(kb::split(axis.name, ","), shows)) {
      axis.refuse(kb::quote(axis.name) +
                  " is neither in the kernel's name nor in `columns`, so no row could keep it");
    }
  }
  return spec;
}

size_t combinations(const CandidateSpec& spec) {
  size_t count = 1;
  for (const auto& axis : spec.axes) count = std::min(count * axis.size(), max_combinations + 1);
  return count;
}

Names read_columns(const TomlValue& fields, const OpSpec& op, const KnownNames& of_shape) {
  Names taken(of_shape.names.begin(), of_shape.names.end());
  taken.insert(taken.end(), {op.rules.gfx_column, op.rules.cu_num_column, op.rules.time_column});
  taken.insert(taken.end(), op.rules.kernel_columns.begin(), op.rules.kernel_columns.end());
  for (const TomlValue& column : items_in(fields, "columns")) {
    if (tuning::find_name(taken, column.text()) != nullptr)
      column.refuse(kb::quote(column.text()) + " stands for something else already");
    taken.push_back(column.text());
  }
  return texts_in(fields, "columns");
}

unsigned count_in(const TomlValue& fields, std::string_view key, int64_t least, unsigned usual) {
  const TomlValue* const value = fields.find(key);
  if (value == nullptr) return usual;
  if (value->integer() < least || value->integer() > max_repeats) {
    value->refuse(fmt::format("{} must be from {} to {}", key, least, max_repeats));
  }
  return static_cast<unsigned>(value->integer());
}

std::chrono::duration<double> read_timeout(const TomlValue& value) {
  try {
    return kb::parse_duration("", value.any_scalar());
  } catch (const kb::Error& error) {
    value.refuse(std::string(error.cause()));
  }
}

std::string spelling_of(const TomlValue& value) {
  return fmt::format("{}:{}={}:{}[{}]", value.name.size(), value.name, value.scalar.size(),
                     value.scalar, kb::join(value.children, ",", spelling_of));
}

// So that one more candidate, or a longer limit, does not undo the trials so far.
std::string fingerprint_of(TomlValue fields) {
  std::erase_if(fields.children, [](const TomlValue& entry) {
    return entry.name == "candidates" || entry.name == "require" || entry.name == "timeout";
  });
  return spelling_of(fields);
}

}  // namespace

Scope target_scope(const kb::Target& target) {
  const bool is_cuda = kb::is_cuda(target.arch);
  return {{"gfx", target.arch},
          {"cu_num", std::to_string(target.cu_count)},
          {"wave_size", std::to_string(is_cuda ? 32 : kb::wave_size(target.arch))},
          {"max_static_lds", std::to_string((is_cuda ? 48 : 64) << 10)}};
}

std::shared_ptr<const TuneSpec> read_tune(const TomlValue& fields, const OpSpec& op) {
  fields.allow_only({"candidates", "columns", "require", "launch", "reference", "command",
                     "function", "python", "inputs", "warmup", "repeats", "timeout"});
  if (!op.is_tuned) fields.refuse("tune goes with tables");
  if (op.rules.kernel_columns.size() != (op.names_kernels() ? 0 : 1)) {
    fields.refuse("an op can be tuned only if each row names one kernel");
  }
  KnownNames of_shape = KnownNames().with(op.rules.key);
  for (const auto& [name, value] : target_scope({"gfx942"})) of_shape.names.insert(name);

  TuneSpec spec = {.place = fields.place,
                   .require = of_shape.checked(expressions_in(fields, "require")),
                   .columns = read_columns(fields, op, of_shape),
                   .inputs = texts_in(fields, "inputs"),
                   .fingerprint = fingerprint_of(fields)};
  spec.warmup = count_in(fields, "warmup", 0, spec.warmup);
  spec.repeats = count_in(fields, "repeats", 1, spec.repeats);
  if (const TomlValue* timeout = fields.find("timeout")) spec.timeout = read_timeout(*timeout);

  KnownNames of_trial = of_shape.with({"kernel"});
  size_t count = 0;
  for (const TomlValue& entry : fields.get("candidates").list()) {
    KnownNames known = of_shape;
    spec.candidates.push_back(read_candidates(entry, op, spec.columns, known));
    of_trial.names.merge(known.names);
    if (count += combinations(spec.candidates.back()); count > max_combinations) {
      entry.refuse(fmt::format("an op may have at most {} candidates", max_combinations));
    }
  }
  if (spec.candidates.empty()) fields.get("candidates").refuse("there are no candidates");
  for (const Provider& provider : op.providers) {
    for (const auto& [name, pattern] : provider.settings) of_trial.names.insert(name);
    of_trial.is_open |= provider.kind == Provider::Kind::command || !provider.settings_key.empty();
  }
  read_method(fields, of_shape, of_trial, spec);
  return std::make_shared<const TuneSpec>(std::move(spec));
}

}  // namespace aot
