// Looks one pass up, or runs it and caches it.
#pragma once

#include "aot/cc/hip/shared_header.h"

namespace aot::cc {

class PassJob {
 public:
  PassJob(Workspace& workspace, const Invocation& invocation, Pass pass);

  Task task();  // for one that has no product yet

  const Pass& pass() const { return pass_; }
  Event event() const;  // what became of it

  std::optional<Product> product;
  kb::ProcessResult process;           // of its last step
  std::optional<SharedHeader> header;  // that it used, or failed with

 private:
  Task::End run(Attempt attempt);
  bool preprocess(Reads& reads, Product& made, uint64_t& text_size);
  void compile(Product& made);
  void pin_folders(const Product& made, Reads& reads) const;

  Workspace& workspace_;
  const Invocation& invocation_;
  Pass pass_;
  CommandKey key_;
  std::string reason_;  // why it is not from the cache
  std::string preprocessor_messages_;
  Cost cost_;
  Seconds start_{};
  unsigned times_killed_ = 0;
};

}  // namespace aot::cc
