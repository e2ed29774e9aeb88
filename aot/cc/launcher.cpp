#include "aot/cc/launcher.h"

#include <fcntl.h>

#include <cstdio>

#include <re2/re2.h>

#include "aot/cache/folder.h"
#include "aot/cc/command/arches.h"
#include "aot/cc/nvcc.h"
#include "aot/cc/unit.h"
#include "support/host/files.h"

namespace aot::cc {
namespace {

// Hooks may lie one behind another, as hipcc's and its clang's do. Only the first acts.
constexpr const char* inside_variable = "AITER_AOT_INSIDE_CC";

class Launcher {
 public:
  Launcher(const Settings& settings, kb::Diagnostics& diagnostics)
      : settings_(settings), diagnostics_(diagnostics), journal_(settings, diagnostics) {}

  int run(const Arguments& command) {
    Understanding understanding = understand(command);
    journal_.set_unit(understanding.source, "");
    if (!understanding.invocation) pass_through(command, understanding);
    Invocation& invocation = *understanding.invocation;
    journal_.set_unit(invocation.source, kb::path_from(kb::current_folder(), invocation.output));
    const Narrowing narrowing = narrow(invocation, settings_.arches);

    const UnitOutcome outcome = build_unit(invocation, settings_, cache(), journal_);
    kb::resume_interrupt();
    const Result& result = outcome.result;
    if (result.end == Result::End::not_understood) {
      understanding.why_not = result.reason;
      pass_through(command, understanding);
    }
    note_narrowing(invocation, narrowing);
    if (result.end != Result::End::done) return fall_back(invocation, outcome);

    for (const std::string& arch : outcome.skipped)
      journal_.add({Event::Kind::device_pass, Event::Outcome::skipped, arch, only_for_others});
    print(result.product.messages, invocation);
    for (const Sibling& sibling : outcome.lacking) compile_again(sibling);
    // A build goes on, so that its summary has every unit that differs.
    return outcome.differs_from_plain && settings_.build_folder.empty() ? 1 : 0;
  }

 private:
  std::string cache() const { return cache_folder(settings_.cache_dir, diagnostics_); }

  Pool::Lease lease() const {
    const Pool pool = pool_for(settings_, cache());
    return pool.take(guess_memory(pool));
  }

  [[noreturn]] void pass_through(const Arguments& command, const Understanding& understanding) {
    if (understanding.source.empty()) {
      journal_.add({Event::Kind::other});
      kb::become(command);
    }
    journal_.add({.kind = Event::Kind::unchanged, .reason = understanding.why_not});
    // The compiler keeps the lease until it ends. A wrapper's server might keep it for ever.
    const Pool::Lease kept = understanding.is_wrapped ? Pool::Lease() : lease();
    fcntl(kept.get(), F_SETFD, 0);
    kb::become(command);
  }

  void note_narrowing(const Invocation& invocation, const Narrowing& narrowing) const {
    const std::vector<std::string> kept = passes_for(arches_of(invocation));
    for (const std::string& arch : passes_for(narrowing.dropped)) {
      if (std::ranges::count(kept, arch) == 0)
        journal_.add({Event::Kind::device_pass, Event::Outcome::skipped, arch, "it is no target"});
    }
    if (narrowing.serves_no_target) {
      journal_.warn("a command is for " + kb::join(kept, ", ") +
                    " and for none of the targets, so it keeps its own arches");
    }
  }

  // The command's own messages and status are the ones that the user expects.
  int fall_back(const Invocation& invocation, const UnitOutcome& outcome) const {
    const Result& result = outcome.result;
    int status = 1;
    if (result.end == Result::End::timed_out) {
      diagnostics_.print(kb::Severity::error, {invocation.source, "the compiler " + result.reason});
    } else {
      const Pool::Lease held = lease();
      status = kb::run_attached(invocation.command());
    }
    if (status == 0) std::ranges::for_each(outcome.suspect_headers, &SharedHeader::reject);
    const bool names_passes = status != 0 && !result.failed_passes.empty();
    for (const std::string& pass :
         names_passes ? result.failed_passes : passes_for(arches_of(invocation))) {
      journal_.add({pass == "host" ? Event::Kind::host_pass : Event::Kind::device_pass,
                    status == 0 ? Event::Outcome::compiled : Event::Outcome::failed, pass,
                    status == 0 ? "only the plain command could compile it" : ""});
    }
    return status;
  }

  static void print(std::string messages, const Invocation& invocation) {
    if (messages.empty()) return;
    if (invocation.driver != Driver::nvcc && !invocation.wants_colour())
      RE2::GlobalReplace(&messages, RE2("\x1b\\[[0-9;]*m", RE2::Latin1), "");
    std::fwrite(messages.data(), 1, messages.size(), stderr);
  }

  // It finds this unit's note, and adds the arches that it lacks. No link has started, as this
  // command has not ended.
  void compile_again(const Sibling& sibling) const {
    Arguments command = {kb::real_path("/proc/self/exe"), "cc"};
    command.insert(command.end(), sibling.command.begin(), sibling.command.end());
    Arguments variables = sibling.variables;
    variables.push_back(std::string(inside_variable) + "=");
    const kb::ProcessResult result =
        kb::Runner(sibling.folder, settings_.timeout, variables).run(command);
    kb::resume_interrupt();
    if (result.ok()) return;
    diagnostics_.relay(result.output);
    throw kb::Error(sibling.output,
                    "it shares a kernel with a unit for more arches, and its "
                    "command for those " +
                        result.how);
  }

  const Settings& settings_;
  kb::Diagnostics& diagnostics_;
  Journal journal_;
};

}  // namespace

int launch(Arguments command, const Settings& settings, kb::Diagnostics& diagnostics) {
  if (kb::environment(inside_variable)) kb::become(command);
  setenv(inside_variable, "1", 1);
  settings.unhook(command);
  return Launcher(settings, diagnostics).run(command);
}

}  // namespace aot::cc
