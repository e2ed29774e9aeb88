// A child process that answers requests, each within a time limit. It lasts from trial to trial,
// since starting a GPU runtime or importing PyTorch takes far longer than one trial does.
#pragma once

#include <future>

#include "aot/tuner/gpu/answer.h"
#include "support/host/files.h"
#include "support/host/process.h"
#include "support/mapped_file.h"

namespace aot {

// Why a program gave no result, with the end of its output. Throws if the user has interrupted.
Answer failure_of(const kb::ProcessResult& result, kb::Seconds limit);

class Worker {
 public:
  // The program runs in `folder`, with one more argument: the folder of gpu/answer.h. Each time it
  // starts it is sent the `greeting`, and if that fails an Error is thrown at `place`.
  Worker(kb::Arguments command, const std::string& folder, std::string greeting, std::string place);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  bool is_running() const { return process_.valid(); }
  std::string start();  // gives the answer to the greeting

  // Starts it if need be. After any answer but `ok` it is ended, since it may be damaged.
  Answer ask(kb::Bytes request, kb::Seconds limit);

 private:
  kb::Descriptor new_fifo(const char* name) const;
  bool has_ended(kb::Seconds wait = {}) const;
  kb::ProcessResult end();

  kb::TemporaryFolder shared_ = kb::TemporaryFolder::in_system_folder();
  kb::Arguments command_;
  std::string greeting_;
  std::string place_;
  kb::Runner runner_;
  kb::Descriptor requests_;
  kb::Descriptor answers_;
  std::atomic<bool> is_overdue_ = false;
  std::future<kb::ProcessResult> process_;
};

}  // namespace aot
