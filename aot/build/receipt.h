// When nothing has changed, planning and looking up each job would be nearly all of the build. So a
// build that runs no job leaves a receipt in the cache: what it was given, every answer that it got
// from the disk, and what it said. The next one asks the same questions, and if the answers are the
// same, it says the same and is done.
#pragma once

#include "aot/build/summary.h"
#include "support/host/transcript.h"

namespace aot {

struct Receipt {
  BuildSummary summary;
  std::string planning_messages;
  std::string building_messages;
};

// The cache's place for the receipt of one output. Neither call fails a build.
class ReceiptSlot {
 public:
  // A Transcript must have heard the project being opened.
  ReceiptSlot(const OpenedProject& opened, const CompileOptions& options,
              const std::string& output);

  // If a full build would change nothing, touches the output and returns what that build would say.
  std::optional<Receipt> redeem() const;

  void keep(const Receipt& receipt, const PlannedProject& planned,
            kb::Transcript& transcript) const;

 private:
  bool holds(std::vector<kb::Observation>& observations, bool& is_renewed) const;
  void write(const Receipt& receipt, const std::vector<kb::Observation>& observations) const;

  std::shared_ptr<const Store> store_;  // null if this build can have no receipt
  Id id_;
  Id given_;  // all that the build knows without asking the disk
  std::string root_;
  std::set<std::string> pythons_;  // those that the manifest's warm-ups start with
};

}  // namespace aot
