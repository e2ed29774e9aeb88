#include "aot/cc/hip/hip.h"

#include <deque>
#include <filesystem>

#include "aot/cache/named_files.h"
#include "aot/cc/command/arches.h"
#include "aot/cc/command/portable.h"
#include "aot/cc/hip/pass_job.h"
#include "aot/cc/hip/skipped_arch.h"
#include "aot/cc/object/host_object.h"
#include "aot/cc/run/identity.h"
#include "support/host/atomic_file.h"
#include "support/host/files.h"

namespace aot::cc {
namespace {

using End = kb::ProcessResult::End;

constexpr auto unsynced = kb::AtomicFile::Durability::unsynced;

bool has_own_unit_id(const Invocation& invocation) {
  return invocation.has("-cuid") || invocation.has("-fuse-cuid=none");
}

Arguments with_unit_id(const Invocation& invocation) {
  Arguments command = invocation.command();
  if (!has_own_unit_id(invocation)) command.insert(command.begin() + 1, shared_unit_id);
  return command;
}

bool is_skipped(const Pass& pass, const std::set<std::string>& skipped) {
  return skipped.contains(pass.name.substr(0, pass.name.find(':')));
}

// The driver has removed the files that it named, and perhaps their folders.
void prepare_files(Pipeline& pipeline, const Workspace& workspace) {
  Arguments& host = pipeline.passes.back().steps.front();
  *value_of(host, "-o") = workspace.scratch("host.o");
  const std::string stand_in = *value_of(host, "-fcuda-include-gpubinary") =
      workspace.scratch("stand-in");
  kb::write_file(stand_in, stand_in_fat_binary, unsynced);
  for (const Pass& pass : pipeline.passes) {
    for (const Arguments& step : pass.steps)
      std::filesystem::create_directories(kb::folder_of(*value_of(step, "-o")));
  }
}

// What the driver and the bundler read, which no pass's record has.
Reads reads_of_driver(const Pipeline& pipeline, const Workspace& workspace) {
  const std::string& root = workspace.anchors.root;
  Reads reads = reads_of({pipeline.bundler}, root, workspace.store.scratch());
  reads.add(files_named_by_step(pipeline.config_files, root, workspace.store.scratch()));
  const Arguments& host = pipeline.passes.back().steps.front();
  const std::string triple = *value_of(host, "-triple");
  for (const std::string& name : {triple, triple + "-clang", triple + "-clang++",
                                  std::string("clang"), std::string("clang++")}) {
    const std::string path = kb::path_from(kb::folder_of(host.front()), name + ".cfg");
    if (!kb::is_file(path)) reads.missing.push_back(path);
  }
  return reads;
}

Product assemble(const Pipeline& pipeline, const std::deque<PassJob>& jobs,
                 const std::set<std::string>& skipped, bool has_own_id,
                 const Workspace& workspace) {
  Product whole = {.messages = pipeline.messages};
  for (const Pass& pass : pipeline.passes) {
    if (is_skipped(pass, skipped))
      kb::write_file(pass.output(), placeholder_in_place_of(pass, workspace), unsynced);
  }
  for (const PassJob& job : jobs) {
    whole.messages += job.product->messages;
    whole.used_pch |= job.product->used_pch;
    if (job.pass().is_host()) continue;
    kb::write_file(job.pass().output(), job.product->object, unsynced);
    whole.arches.push_back(job.pass().name);
  }
  const kb::ProcessResult bundling = workspace.run(pipeline.bundler);
  const std::optional<std::string> fat_binary = kb::read_file(pipeline.fat_binary);
  if (!bundling.ok() || !bundling.output.empty() || !fat_binary)
    throw kb::Error("the bundler " + bundling.how + ": " + bundling.output);

  ObjectFile host(jobs.back().product->object);
  embed_fat_binary(host, *fat_binary);
  if (!has_own_id) weaken_unit_id(host);
  for (const std::string& name : shared_kernels_of(host))
    whole.shared_kernels.push_back(id_of(name).substr(0, 16));
  whole.registers_variables = registers_variables(host);
  whole.dependencies = jobs.back().product->dependencies;
  whole.object = skipped.empty() ? host.bytes()
                                 : with_launch_guard(std::move(host), pipeline, skipped, workspace);
  return whole;
}

}  // namespace

Result HipCompiler::compile(const Invocation& invocation, const std::set<std::string>& skipped) {
  // Otherwise the driver may ask which GPU or CPU this machine has.
  if (arches_of(invocation).empty() || invocation.asks_the_machine())
    return compile_passes(invocation, skipped, std::nullopt);
  CommandKey key =
      workspace_.key("whole", portable_flags(invocation, workspace_.anchors),
                     driver_identity(invocation, workspace_.anchors, workspace_.store));
  key.instance = Fields(key.instance, arches_of(invocation), skipped).id();
  std::optional<Product> product = workspace_.find(key).product;
  if (!product) return compile_passes(invocation, skipped, key);
  for (const std::string& arch : product->arches)
    workspace_.journal.add({Event::Kind::device_pass, Event::Outcome::cached, arch});
  workspace_.journal.add({Event::Kind::host_pass, Event::Outcome::cached, "host"});
  return {.product = std::move(*product)};
}

Result HipCompiler::compile_passes(const Invocation& invocation,
                                   const std::set<std::string>& skipped,
                                   const std::optional<CommandKey>& key) {
  workspace_.start();
  Arguments asking = with_unit_id(invocation);
  asking.insert(asking.begin() + 1, "-###");
  const kb::ProcessResult listing = workspace_.run(asking);
  if (!listing.ok()) return {Result::End::failed};
  std::optional<Pipeline> pipeline = parse_pipeline(listing.output, invocation);
  if (!pipeline || kb::environment("HIPCC_VERBOSE").value_or("0") != "0")
    return {.end = Result::End::not_understood,
            .reason = "the driver's steps are not the usual ones"};
  prepare_files(*pipeline, workspace_);

  std::deque<PassJob> jobs;
  std::vector<Task> tasks;
  for (const Pass& pass : pipeline->passes) {
    if (is_skipped(pass, skipped)) continue;
    if (!jobs.emplace_back(workspace_, invocation, pass).product)
      tasks.push_back(jobs.back().task());
  }
  workspace_.run_tasks(tasks);

  Result result;
  std::vector<Id> records;
  for (const PassJob& job : jobs) {
    if (job.product) {
      workspace_.journal.add(job.event());
      records.push_back(job.product->record);
    } else if (result.end != Result::End::timed_out) {
      result.end = job.process.end == End::timed_out ? Result::End::timed_out : Result::End::failed;
      result.reason = job.process.how;
    }
    if (!job.process.ok()) result.failed_passes.push_back(job.pass().name);
    if (job.process.end == End::failed && job.header) suspect_headers.push_back(*job.header);
  }
  if (result.end != Result::End::done) return result;

  result.product = assemble(*pipeline, jobs, skipped, has_own_unit_id(invocation), workspace_);
  if (!key || std::ranges::count(records, Id()) != 0) return result;
  workspace_.keep(*key, result.product, {}, [&] {
    records.push_back(workspace_.cache.recorder().record(reads_of_driver(*pipeline, workspace_)));
    Id record = join_records(workspace_.store, records);
    workspace_.cache.check_ahead(record);
    return record;
  });
  return result;
}

bool HipCompiler::is_as_plain(const Invocation& invocation, const Product& product) const {
  workspace_.start();
  const Invocation plain = invocation.writing(workspace_.scratch("plain.o"));
  const Pool::Lease lease = workspace_.pool.take(guess_memory(workspace_.pool));
  if (!workspace_.run(with_unit_id(plain)).ok()) return false;
  ObjectFile object(kb::read_file(plain.output).value_or(""));
  if (!has_own_unit_id(invocation)) weaken_unit_id(object);
  return object.bytes() == product.object;
}

}  // namespace aot::cc
