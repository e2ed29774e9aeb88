#pragma once

#include <map>
#include <set>
#include <string>

#include "bundler/model/contents.h"
#include "loader/format/bundle_file.h"

namespace bundler {

// Everything but the objects. It decodes nothing, so it is quick.
Contents read_tables(const kb::BundleFile& file);

// For each arch that lacks any, the ops with no row and no default kernel. Their jobs may all have
// failed under --keep-going, or they may be tuned for other arches alone: a bundle does not say.
std::map<std::string, std::set<std::string>> unserved_ops(const kb::BundleFile& file);

// What write_bundle was given. It decodes each object once for its digest, and the objects keep
// the file mapped to read their bytes again.
Contents read_contents(const std::string& path);

}  // namespace bundler
