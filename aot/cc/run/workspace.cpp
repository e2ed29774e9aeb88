#include "aot/cc/run/workspace.h"

#include <ctime>
#include <filesystem>

#include <fmt/core.h>

#include "aot/cc/command/portable.h"
#include "support/host/files.h"

namespace aot::cc {
namespace {

constexpr uint64_t first_guess = uint64_t{1} << 30;
// A unit with PyTorch's headers is 23 MB when preprocessed, and takes 1.5 GB to compile.
constexpr uint64_t memory_per_byte = 80;
constexpr size_t max_message_bytes = 256 << 20;
constexpr time_t remote_pause = 300;  // seconds until a lone launcher asks a failed server again

// Huge pages take a tenth off the time of a large compile.
std::string allocator_settings() {
  const std::string own = kb::environment("GLIBC_TUNABLES").value_or("");
  return "GLIBC_TUNABLES=glibc.malloc.hugetlb=1" + (own.empty() ? "" : ":" + own);
}

}  // namespace

Pool pool_for(const Settings& settings, const std::string& cache_folder) {
  return {cache_folder + "/pool-" + host_tag(), kb::usable_threads(settings.jobs), settings.memory};
}

uint64_t guess_memory(const Pool& pool, uint64_t preprocessed_size) {
  const uint64_t peak = pool.peak();
  return std::max(peak != 0 ? peak : first_guess, preprocessed_size * memory_per_byte);
}

Workspace::Workspace(const Invocation& invocation, const Settings& given,
                     const std::string& cache_folder, const Journal& events)
    : settings(given),
      journal(events),
      anchors(anchors_of(invocation, kb::current_folder())),
      store(cache_folder),
      cache(store, anchors),
      pool(pool_for(given, cache_folder)),
      source_name_(kb::name_of(invocation.source)),
      instance_(Fields(content_id(store, invocation.source), invocation.values(Role::macro)).id()) {
  const std::optional<RemoteSettings> remote = RemoteSettings::from_environment();
  if (!remote) return;
  std::string marks = settings.build_folder + "/remote-";
  if (settings.build_folder.empty()) {
    const Fields period(remote->url, remote->token, std::time(nullptr) / remote_pause);
    marks = store.folder() + "/tmp/remote-" + period.id();
  }
  store.share_through({*remote, marks, [this](const std::string& text) { journal.warn(text); }});
}

CommandKey Workspace::key(const std::string& pass, const Arguments& flags, const Id& tools) const {
  return {Fields("cc", pass, source_name_).id(), instance_, Fields(flags).id(), tools};
}

Workspace::Lookup Workspace::find(const CommandKey& key) {
  auto [entry, reason, cost] = cache.find(key, settings.use_pch);
  if (reason == not_cached && cost.memory != 0) reason = "its source or its macros changed";
  if (!entry || !takes_shortcuts) return {.reason = reason, .cost = cost};
  FieldReader fields(entry->metadata);
  Product product = {.object = entry->outputs.at(0).read(),
                     .messages = local_text(std::string(fields.text()), anchors),
                     .dependencies = fields.list(),
                     .arches = fields.list(),
                     .shared_kernels = fields.list(),
                     .registers_variables = fields.number() != 0,
                     .code = Id(fields.text()),
                     .used_pch = entry->used_pch,
                     .record = entry->record};
  for (std::string& name : product.dependencies) name = anchors.spelling_of(name);
  return {std::move(product)};
}

std::string Workspace::keep(const CommandKey& key, Product& product, Cost cost,
                            const std::function<Id()>& record) try {
  std::vector<std::string> dependencies = product.dependencies;
  for (std::string& path : dependencies) path = anchors.name_of(path);
  const Fields metadata(portable_text(product.messages, anchors), dependencies, product.arches,
                        product.shared_kernels, product.registers_variables, product.code);
  const CacheEntry entry = {
      {kb::Blob::in_memory(product.object)}, metadata.bytes(), product.used_pch, record()};
  product.record = cache.keep(key, cost, entry).record;
  return "";
} catch (const kb::Error& error) {
  return error.what();
}

void Workspace::start() {
  if (runner_) return;
  cache.start_recording(anchors.folders());
  const std::string temporary = scratch("tmp");
  std::filesystem::create_directory(temporary);
  runner_.emplace(anchors.root, settings.timeout,
                  Arguments{"TMPDIR=" + temporary, allocator_settings()}, max_message_bytes);
}

// The pool keeps count of the memory, and of the slots of all launchers together.
void Workspace::run_tasks(const std::vector<Task>& tasks) const {
  Capacity capacity = {kb::usable_threads(settings.jobs), UINT64_MAX, kb::Jobserver::join()};
  // Such a make has a limit, and has not lent us its tokens.
  const std::string make = " " + kb::environment("MAKEFLAGS").value_or("") + " ";
  if (!capacity.jobserver && (kb::mentions(make, "--jobserver") || kb::mentions(make, " -j1 ")))
    capacity.slots = 1;
  aot::run_tasks(tasks, std::move(capacity));
}

std::string Workspace::scratch(const std::string& name) const {
  return fmt::format("{}{}-{}", store.scratch(), scratch_files_++, name);
}

}  // namespace aot::cc
