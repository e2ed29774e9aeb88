#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "loader/format/model/reader.h"
#include "support/mapped_file.h"

namespace kb {

// One .kbundle of any version that this loader reads. Opening costs the same at any size.
class BundleFile {
 public:
  explicit BundleFile(const std::string& path);
  BundleFile(std::string name, Bytes bytes);

  const std::string& path() const { return path_; }
  uint64_t size() const { return bytes_.size(); }
  uint32_t version() const;

  // As in Reader.
  std::string_view project() const { return reader_->project(); }
  ProjectId project_id() const { return reader_->project_id(); }
  Provenance provenance() const { return reader_->provenance(); }
  uint64_t compression() const { return reader_->compression(); }
  uint64_t index_bytes() const { return reader_->index_bytes(); }
  std::vector<Target> targets() const { return reader_->targets(); }
  std::vector<std::string_view> op_names() const { return reader_->op_names(); }
  std::unique_ptr<OpEntry> find_op(std::string_view name) const { return reader_->find_op(name); }
  const ObjectDirectory& objects() const { return reader_->objects(); }
  const ObjectDirectory* members() const { return reader_->members(); }
  const FrameReader& frames() const { return reader_->frames(); }
  void verify_index() const { reader_->verify_index(); }

  // The objects, and then the members.
  void for_each_file(const std::function<void(const ObjectEntry&)>& visit) const {
    objects().for_each(visit);
    if (members() != nullptr) members()->for_each(visit);
  }

 private:
  std::string path_;
  std::unique_ptr<MappedFile> mapping_;  // null if the caller owns the bytes
  Bytes bytes_;
  std::unique_ptr<const Reader> reader_;
};

// Checks every byte, decodes every object, and checks that every row can be read and served.
void verify(const BundleFile& file);

}  // namespace kb
