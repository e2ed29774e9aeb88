// What a bundle holds, and where its bytes go.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "bundler/input/code_object.h"
#include "bundler/model/contents.h"
#include "loader/format/bundle_file.h"

namespace bundler {

struct Amount {
  uint64_t objects = 0;
  uint64_t bytes = 0;         // once decoded
  uint64_t stored_bytes = 0;  // in the bundle

  void add(uint64_t size, uint64_t stored_size) {
    ++objects;
    bytes += size;
    stored_bytes += stored_size;
  }
};

struct ObjectSummary {
  kb::ObjectEntry entry;
  uint64_t bytes = 0;
  uint64_t stored_bytes = 0;  // equal objects share a frame, and only the first of them counts it
  CodeObjectInfo info;
};

struct Summary {
  Contents tables;
  std::vector<ObjectSummary> objects;
  std::vector<ObjectSummary> members;      // with no `info`
  std::map<kb::Target, Amount> by_target;  // the objects that pruning to the target would keep
  std::map<kb::TargetId, Amount> by_arch;
  std::map<std::string, uint64_t> toolchains;  // how many objects name each compiler
};

// Decodes and inspects every object.
Summary summarize(const kb::BundleFile& file, unsigned threads);

}  // namespace bundler
