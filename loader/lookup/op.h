#pragma once

#include <optional>
#include <span>
#include <string>

#include <kbundle/kbundle.h>

#include "loader/lookup/explain.h"
#include "loader/lookup/miss_list.h"
#include "loader/lookup/route.h"

namespace kb {

// What an op uses of its bundle.
struct OpContext {
  const SearchPath& path;
  Modules& modules;
  const Log& log;
  std::atomic<uint64_t>& misses;
};

// A prepared op: its lookups for one target, or for whichever device is active. Thread-safe.
class Op {
 public:
  Op(OpContext bundle, std::string name, const std::optional<Gpu>& gpu, uint32_t flags);

  const std::string& name() const { return name_; }
  const Schema& schema() const { return schema_; }

  // A miss is a row whose match is KB_MATCH_NONE.
  void lookup(std::span<const kb_value> key, kb_row& row) {
    row = route_for(key).find(key.data());
    if (row.match != KB_MATCH_EXACT && row.match != KB_MATCH_ROUNDED) note_miss(key);
  }
  Explanation explain(std::span<const kb_value> key) const;
  const MissList& misses() const { return misses_; }
  ModuleSet preload() const { return route().preload(); }
  std::vector<kb_row> rows() const { return route().rows(); }

 private:
  const Route& route_for(std::span<const kb_value> key) const {
    if (key.size() != schema_.key.size()) refuse_key_size(key.size());
    return route();
  }
  const Route& route() const { return fixed_route_ ? *fixed_route_ : active_route(); }
  const Route& active_route() const;
  std::unique_ptr<Route> make_route(const Gpu& gpu) const;
  [[noreturn]] void refuse_key_size(size_t size) const;
  void note_miss(std::span<const kb_value> key);

  OpContext bundle_;
  std::string name_;
  uint32_t flags_;
  Schema schema_;
  std::unique_ptr<Route> fixed_route_;
  PerDevice<Route> device_routes_;
  MissList misses_{schema_};
};

}  // namespace kb
