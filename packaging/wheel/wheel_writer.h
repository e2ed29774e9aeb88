#pragma once

#include <string>

#include "packaging/wheel/zip_writer.h"

namespace packaging {

// A zip with a RECORD of its members.
class WheelWriter {
 public:
  // `info` is the folder of the metadata: "demo-1.0.dist-info/".
  WheelWriter(kb::AtomicFile& file, std::string info) : zip_(file), info_(std::move(info)) {}

  void add(const std::string& name, kb::Bytes contents, const ZipOptions& options = {});
  void finish();

 private:
  ZipWriter zip_;
  std::string info_;
  std::string record_;
};

}  // namespace packaging
