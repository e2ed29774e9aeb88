// A line of JSON for each trial, written as soon as it ends. So a run that is killed can go on
// where it stopped, and a finished one leaves a record of what was left out, and why.
#pragma once

#include <map>

#include <llvm/Support/JSON.h>

#include "aot/cache/fields.h"
#include "aot/tuner/gpu/answer.h"

namespace aot {

struct TrialResult {
  Answer answer;
  double us = 0;
  bool is_confirmed = false;  // it had all its repeats, and was still right after them
};

inline std::string journal_of(const std::string& table) { return table + ".trials.jsonl"; }

class Journal {
 public:
  // Several runs may share the file, each under its own `run`. It drops the lines that this one
  // wrote before, unless it `resumes` and they are of a run that did not finish.
  Journal(std::string path, Id run, bool resumes);

  const TrialResult* find(const Id& trial) const;
  void add(const Id& trial, const TrialResult& result, llvm::json::Object description) const;
  void finish() const { append(llvm::json::Object{{"finished", true}}); }

 private:
  void append(llvm::json::Object line) const;

  std::string path_;
  Id run_;
  std::map<Id, TrialResult> earlier_;
};

}  // namespace aot
