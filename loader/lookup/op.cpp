#include "loader/lookup/op.h"

#include "support/error.h"
#include "support/text.h"

namespace kb {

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
              " columns (" + printable(join(schema_.key, ", ", &KeyColumn::name)) + "), not " +
              std::to_string(size));
}

void Op::note_miss(std::span<const kb_value> key) {
  bundle_.misses.fetch_add(1, std::memory_order_relaxed);
  if ((flags_ & KB_RECORD_MISSES) == 0) return;
  if (std::optional<ShownKey> shape = key_to_tune(schema_, key))
    misses_.add(std::move(*shape), route().gpu().target());
}

Explanation Op::explain(std::span<const kb_value> key) const {
  return kb::explain(bundle_.path, name_, schema_, route_for(key), key);
}

}  // namespace kb
