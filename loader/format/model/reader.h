#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "loader/format/model/objects.h"
#include "loader/format/model/project_id.h"
#include "loader/format/model/provenance.h"
#include "loader/format/model/table.h"

namespace kb {

// What each version of the format implements. It reads in place, so what it returns lasts only as
// long as it does. Thread-safe, and any call may throw KB_DAMAGED.
class Reader {
 public:
  Reader() = default;
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  virtual ~Reader() = default;

  virtual std::string_view project() const = 0;  // the label of project_id()
  virtual ProjectId project_id() const = 0;
  virtual Provenance provenance() const = 0;
  virtual uint64_t compression() const = 0;
  virtual uint64_t index_bytes() const = 0;  // the part of the file that holds tables and names

  // What the tables were built for. A bundle of bare objects has none.
  virtual std::vector<Target> targets() const = 0;
  virtual std::vector<std::string_view> op_names() const = 0;
  virtual std::unique_ptr<OpEntry> find_op(std::string_view name) const = 0;  // or null

  virtual const ObjectDirectory& objects() const = 0;
  virtual const ObjectDirectory* members() const = 0;  // files that are no GPU code; null if none
  virtual const FrameReader& frames() const = 0;

  // Checks every checksum of the index. Other calls check only the parts that they read.
  virtual void verify_index() const = 0;
};

}  // namespace kb
