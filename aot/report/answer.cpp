#include "aot/report/answer.h"

#include "support/error.h"

namespace aot {
namespace {

LookupAnswer::Pairs cells_of(const kb::Table& table, uint64_t row) {
  LookupAnswer::Pairs cells;
  for (const kb::KeyCell& cell : table.key(row)) {
    const kb::KeyColumn& column = table.schema().key[cells.size()];
    cells.emplace_back(column.name, show_cell(column, cell));
  }
  for (size_t column = 0; column < table.schema().config.size(); ++column) {
    cells.emplace_back(table.schema().config[column], table.config_cell(row, column));
  }
  return cells;
}

}  // namespace

LookupAnswer look_up(kb::Bundle& bundle, const std::string& op, const kb::Gpu& gpu, uint32_t flags,
                     const kb::ShownKey& key) {
  std::vector<kb_value> values;
  for (const std::string& cell : key) values.push_back({cell.c_str(), 0});
  kb::Explanation facts;
  try {
    facts = bundle.prepare(op, gpu, flags).explain(values);
  } catch (const kb::Error& error) {
    if (error.status() != KB_UNSUPPORTED_DEVICE) throw;
    facts = {.bundle_targets = bundle.path().target_names(), .text = error.what()};
  }
  LookupAnswer answer = {.match = facts.row.match,
                         .target = gpu.target(),
                         .tried = facts.tried,
                         .bundle_targets = facts.bundle_targets,
                         .held_by = facts.held_by,
                         .explanation = facts.text};
  if (answer.match == KB_MATCH_NONE) return answer;

  const kb::ServedTable& served = kb::ServedTable::of(facts.row);
  const kb::Table& table = served.table();
  answer.tuned_for = {table.target().arch, facts.row.cu_count};
  if (answer.match != KB_MATCH_DEFAULT) answer.cells = cells_of(table, facts.row.private_row);
  while (const kb::Kernel* kernel = served.kernel_of(facts.row, answer.kernels.size())) {
    const kb::KernelRecord& record = kernel->record();
    const auto object = bundle.path().choose_object(gpu, record.object);
    answer.kernels.push_back({std::string(record.name),
                              std::string(record.object),
                              {record.settings.begin(), record.settings.end()},
                              {record.unit_objects.begin(), record.unit_objects.end()},
                              object ? object->target.arch : table.target().arch,
                              std::string(record.symbol)});
  }
  return answer;
}

const char* name_of(kb_match match) {
  constexpr std::array names = {"none", "exact", "rounded", "borrowed", "default"};
  return names.at(match);
}

}  // namespace aot
