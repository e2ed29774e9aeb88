#include "loader/lookup/op.h"

#include "support/error.h"
#include "support/locks.h"
#include "support/text.h"

namespace kb {
namespace {

constexpr size_t max_recorded_misses = 65536;

std::string csv_cell(const std::string& cell) {
  if (cell.find_first_of(",\"\r\n") == std::string::npos) return cell;
  return '"' + join(split(cell, "\""), "\"\"") + '"';
}

}  // namespace

Op::Op(OpContext bundle, std::string name, const std::optional<Gpu>& gpu, uint32_t flags)
    : bundle_(bundle),
      name_(std::move(name)),
      flags_(flags),
      schema_(bundle.path.find_schema(name_)),
      fixed_route_(gpu ? make_route(*gpu) : nullptr) {}

std::unique_ptr<Route> Op::make_route(const Gpu& gpu) const {
  auto route = std::make_unique<Route>(bundle_.path, bundle_.modules, name_, gpu,
                                       (flags_ & KB_BORROW_NEAREST) != 0);
  uint64_t rows = 0;
  for (const ServedTable& served : route->own_tables()) rows += served.table().size();
  bundle_.log.write(name_ + " has " + std::to_string(rows) + " rows for " + gpu.str());
  return route;
}

const Route& Op::active_route() const {
  const size_t device = runtime().active_device();
  return device_routes_[device].get([&] { return make_route(runtime().gpu(device)); });
}

void Op::refuse_key_size(size_t size) const {
  throw Error("the key of " + quote(name_) + " has " + std::to_string(schema_.key.size()) +
              " columns (" + join(schema_.key, ", ", &KeyColumn::name) + "), not " +
              std::to_string(size));
}

void Op::note_miss(std::span<const kb_value> key) {
  bundle_.misses.fetch_add(1, std::memory_order_relaxed);
  if ((flags_ & KB_RECORD_MISSES) != 0) record_miss(key);
}

void Op::preload() const { (fixed_route_ ? *fixed_route_ : active_route()).preload(); }

// The first key that is tried, since an op that always rounds could never find a row for any other.
void Op::record_miss(std::span<const kb_value> key) {
  std::vector<ShownKey> tried = keys_to_try(schema_, key);
  const auto lock = lock_state();
  if (!tried.empty() && misses_.size() < max_recorded_misses) misses_.insert(std::move(tried[0]));
}

std::string Op::misses_as_csv() const {
  std::string csv =
      join(schema_.key, ",", [](const KeyColumn& column) { return csv_cell(column.name); }) + "\n";
  const auto lock = lock_state();
  for (const ShownKey& key : misses_) csv += join(key, ",", csv_cell) + "\n";
  return csv;
}

Explanation Op::explain(std::span<const kb_value> key) const {
  return kb::explain(bundle_.path, name_, schema_, route_for(key), key);
}

}  // namespace kb
