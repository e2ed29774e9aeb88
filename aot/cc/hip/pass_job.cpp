#include "aot/cc/hip/pass_job.h"

#include "aot/cache/depfile.h"
#include "aot/cc/command/portable.h"
#include "aot/cc/source/paths_in_code.h"
#include "aot/cc/source/warnings.h"
#include "support/host/files.h"

namespace aot::cc {
namespace {

using End = kb::ProcessResult::End;

constexpr uint64_t preprocessor_memory = 256 << 20;

Arguments portable_steps(const Pass& pass, const Workspace& workspace) {
  Arguments words = {std::to_string(static_cast<int>(pass.depfile))};
  for (Arguments step : pass.steps) {
    // No unit that uses the date is cached.
    remove_flags(step, {"-source-date-epoch ", "-fcoverage-compilation-dir="});
    if (!has_debug_info(step)) remove_flags(step, {"-fdebug-compilation-dir="});
    for (size_t i = 0; i < step.size(); ++i) {
      const bool is_macro = i > 0 && step[i - 1] == "-D";
      const bool is_temporary = step[i].starts_with(workspace.store.scratch());
      words.push_back(is_macro       ? step[i]
                      : is_temporary ? ""
                                     : portable(step[i], workspace.anchors));
    }
  }
  return words;
}

std::string take_file(const std::string& path) {
  std::string bytes = kb::read_file(path).value_or("");
  unlink(path.c_str());
  return bytes;
}

}  // namespace

PassJob::PassJob(Workspace& workspace, const Invocation& invocation, Pass pass)
    : workspace_(workspace),
      invocation_(invocation),
      pass_(std::move(pass)),
      // The programs of the steps are among the inputs.
      key_(workspace.key(pass_.name, portable_steps(pass_, workspace), id_of(""))) {
  Workspace::Lookup lookup = workspace.find(key_);
  product = std::move(lookup.product);
  reason_ = std::move(lookup.reason);
  cost_ = lookup.cost;
}

Task PassJob::task() {
  return {.run = [this](Attempt attempt) { return run(attempt); },
          .memory = [] { return 0; },
          .time = cost_.time};
}

Event PassJob::event() const {
  const bool ran = start_ != Seconds();
  return {pass_.is_host() ? Event::Kind::host_pass : Event::Kind::device_pass,
          ran ? Event::Outcome::compiled : Event::Outcome::cached,
          pass_.name,
          reason_,
          start_,
          cost_.time};
}

Task::End PassJob::run(Attempt attempt) {
  Product made;
  Reads reads = reads_of(pass_.steps, workspace_.anchors.root, workspace_.store.scratch());
  uint64_t text_size = 0;
  Pool::Lease lease = workspace_.pool.take(preprocessor_memory);
  if (preprocess(reads, made, text_size)) {
    // Whoever waits for a header must not keep its maker from running.
    lease = Pool::Lease();
    const auto guess = [&] { return guess_memory(workspace_.pool, text_size); };
    if (header && !header->make(workspace_, pass_.name, guess())) header.reset();
    const uint64_t memory = (cost_.memory != 0 ? cost_.memory : guess()) << times_killed_;
    lease = workspace_.pool.take(attempt.last ? UINT64_MAX : memory);
    start_ = steady_time();
    compile(made);
  }
  if (process.end == End::killed && !attempt.last) {
    ++times_killed_;
    return Task::End::killed;
  }
  if (!process.ok()) return Task::End::stop;

  cost_.time = steady_time() - start_;
  workspace_.pool.report_peak(cost_.memory);
  pin_folders(made, reads);
  const std::string obstacle = workspace_.keep(
      key_, made, cost_, [&] { return workspace_.cache.recorder().record(std::move(reads)); });
  if (!obstacle.empty()) reason_ = "it cannot be cached: " + obstacle;
  product = std::move(made);
  return Task::End::done;
}

// The depfile is this run's too, since a precompiled header would change it.
bool PassJob::preprocess(Reads& reads, Product& made, uint64_t& text_size) {
  const Arguments& step = pass_.steps.front();
  const std::string output = workspace_.scratch("unit.ii");
  const std::string depfile = workspace_.scratch("unit.d");
  const auto run_listing = [&](const std::string& action, Arguments flags) {
    flags.insert(flags.end(), {"-dependency-file", depfile, "-MT", "object"});
    process = workspace_.run(with_action(step, action, output, flags));
    return parse_depfile(take_file(depfile));
  };
  header.reset();
  if (pass_.depfile == Pass::Depfile::without_them) made.dependencies = run_listing("-Eonly", {});
  const std::vector<std::string> files = run_listing("-E", {"-dD", "-dI", "-sys-header-deps"});
  if (pass_.depfile == Pass::Depfile::with_system_headers) made.dependencies = files;
  const std::string text = take_file(output);
  if (!process.ok()) return false;
  preprocessor_messages_ = process.output;

  const Preprocessed unit(text);
  const std::vector<std::string> folders = workspace_.anchors.folders();
  Reads seen = {.files = files,
                .pinned = unit.asks_for_its_path ? folders
                          : pass_.is_host() ? folders_named_in(unit.code, folders)
                                            : folders_that_device_code_may_use(unit.code, folders)};
  if (files.empty()) seen.unknowns.emplace_back("the compiler wrote no depfile");
  if (unit.is_dated(invocation_.source, step)) seen.unknowns.emplace_back(uses_the_date);
  reads.add(seen);
  text_size = text.size();
  header = SharedHeader::plan(workspace_, pass_, text, unit);
  return true;
}

void PassJob::compile(Product& made) {
  const auto of_header = header ? header->messages(preprocessor_messages_) : std::nullopt;
  if (!of_header) header.reset();
  uint64_t peak = 0;
  for (const Arguments& step : pass_.steps) {
    const bool takes_header = header && &step == &pass_.steps.front();
    if (takes_header) {
      Arguments quick = step;
      quick.insert(quick.end() - 1, {"-include-pch", header->path()});
      process = workspace_.run(quick);
    }
    // A message about a library's header would say that it was included from ours.
    if (takes_header && process.ok() && header->is_named_in(process.output))
      std::exchange(header, std::nullopt)->reject();
    if (!takes_header || !header) process = workspace_.run(step);
    if (!process.ok()) return;
    made.messages +=
        takes_header && header ? joined_messages(*of_header, process.output) : process.output;
    peak = std::max(peak, process.peak_memory);
  }
  cost_.memory = peak;
  made.used_pch = header.has_value();
  made.object = take_file(pass_.output());
}

void PassJob::pin_folders(const Product& made, Reads& reads) const {
  const Anchors& anchors = workspace_.anchors;
  reads.add({.pinned = folders_named_in(made.object, anchors.folders())});
  if (has_debug_info(pass_.steps.front()))
    reads.add({.pinned = folders_in_debug_info(invocation_, anchors)});
}

}  // namespace aot::cc
