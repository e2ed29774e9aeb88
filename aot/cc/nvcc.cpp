#include "aot/cc/nvcc.h"

#include <set>

#include "aot/cache/named_files.h"
#include "aot/cc/command/arches.h"
#include "aot/cc/command/portable.h"
#include "aot/cc/object/object_file.h"
#include "aot/cc/run/identity.h"
#include "aot/cc/source/paths_in_code.h"
#include "aot/cc/source/preprocessed.h"
#include "aot/toolchain/cuda_install.h"
#include "support/host/files.h"

namespace aot::cc {
namespace {

using End = kb::ProcessResult::End;

Invocation with_hidden_flags(Invocation invocation) {
  std::ranges::move(read_flags(CudaInstall::hidden_flags(), Driver::nvcc),
                    std::back_inserter(invocation.flags));
  return invocation;
}

bool has_debug_info(const Invocation& invocation) {
  const auto asks = [](std::string_view part) {
    return (part.starts_with("-g") && !part.starts_with("-gen") && part != "-g0") || part == "-G" ||
           part == "-lineinfo" || part == "--generate-line-info" || part.ends_with("-debug");
  };
  return std::ranges::any_of(invocation.command(), [&](const std::string& word) {
    return std::ranges::any_of(kb::split(word, "=, '\""), asks);
  });
}

Reads reads_of_flags(const Invocation& all, const Workspace& workspace) {
  Reads reads = files_named_by_flags(CudaInstall::hidden_flags(), workspace.anchors.root);
  reads.add({.files = {all.source},
             .search_path = all.values(Role::include_folder),
             .forced_includes = all.values(Role::forced_include),
             .flags = all.values(Role::macro)});
  reads.add({.search_path = CudaInstall(all.compiler).search_path(),
             .forced_includes = {"cuda_runtime.h"}});
  for (const std::string& compiler : all.values(Role::host_compiler)) {
    const std::string program = kb::is_folder(compiler) ? compiler + "/gcc" : compiler;
    reads.opaque_files.push_back(kb::find_program(program, "").value_or(program));
    std::erase(reads.named_folders, compiler);
  }
  if (has_debug_info(all)) reads.pinned = folders_in_debug_info(all, workspace.anchors);
  return reads;
}

// nvcc puts a process ID and a digest of the source's path into names, so only the instructions
// and the device's data repeat.
void add_code(kb::Bytes elf, bool is_device, std::multiset<Id>& digests) {
  ObjectFile file(elf);
  for (const ObjectFile::Section& section : file.sections()) {
    const uint64_t wanted = is_device ? SHF_ALLOC : SHF_EXECINSTR;
    if ((section.header.sh_flags & wanted) != 0) digests.insert(id_of(section.contents));
  }
}

// nvcc has kept what its preprocessor wrote for the host and for each arch, and each cubin.
void read_kept_files(const std::string& folder, const Invocation& all, const Anchors& anchors,
                     Product& product, Reads& reads) {
  std::multiset<Id> code;
  add_code(product.object, false, code);
  bool was_preprocessed = false;
  for (const std::string& path : kb::entries_of(folder)) {
    if (path.ends_with(".cubin")) add_code(kb::read_file(path).value_or(""), true, code);
    if (!path.ends_with(".cpp1.ii") && !path.ends_with(".cpp4.ii")) continue;
    const Preprocessed unit(kb::read_file(path).value_or(""));
    was_preprocessed = true;
    reads.add({.files = unit.files,
               .pinned = unit.asks_for_its_path ? anchors.folders()
                                                : folders_named_in(unit.code, anchors.folders())});
    if (unit.is_dated(all.source, all.command())) reads.unknowns.emplace_back(uses_the_date);
  }
  if (!was_preprocessed) reads.unknowns.emplace_back("nvcc kept no preprocessed source");
  reads.add({.pinned = folders_named_in(product.object, anchors.folders())});
  product.code = Fields(std::vector(code.begin(), code.end())).id();
}

Result run_nvcc(const Invocation& invocation, Workspace& workspace, const CommandKey& key,
                Workspace::Lookup miss) {
  workspace.start();
  const Invocation all = with_hidden_flags(invocation);
  Reads reads = reads_of_flags(all, workspace);
  const kb::TemporaryFolder folder(workspace.scratch("kept"));
  const std::string files = folder.path() + "/";
  Arguments command = invocation.writing(files + "object").command();
  command.insert(command.end(), {"--keep", "--keep-dir", folder.path()});
  for (const std::string& kind : invocation.values(Role::depfile_kind))
    command.insert(command.end(), {kind, "-MF", files + "depfile", "-MT", "object"});

  kb::ProcessResult process;
  Pool::Lease lease;
  Seconds start{};
  const auto attempt = [&](Attempt which) {
    const uint64_t memory = miss.cost.memory != 0 ? miss.cost.memory : guess_memory(workspace.pool);
    lease = Pool::Lease();
    lease = workspace.pool.take(which.last ? UINT64_MAX : memory);
    start = steady_time();
    process = workspace.run(command);
    miss.cost.memory = 2 * memory;
    return process.end == End::killed && !which.last ? Task::End::killed : Task::End::done;
  };
  workspace.run_tasks({{.run = attempt, .memory = [] { return 0; }}});
  Result result = {.product = {.messages = process.output, .arches = passes_for(arches_of(all))}};
  Product& product = result.product;
  if (product.arches.empty()) product.arches = {"its default arch"};
  if (!process.ok()) {
    return {process.end == End::timed_out ? Result::End::timed_out : Result::End::failed,
            {},
            process.how,
            product.arches};
  }

  const Cost cost = {steady_time() - start, process.peak_memory};
  workspace.pool.report_peak(cost.memory);
  product.object = kb::read_file(files + "object").value_or("");
  product.dependencies = parse_depfile(kb::read_file(files + "depfile").value_or(""));
  read_kept_files(folder.path(), all, workspace.anchors, product, reads);
  const std::string obstacle = workspace.keep(key, product, cost, [&] {
    Id record = workspace.cache.recorder().record(std::move(reads));
    workspace.cache.check_ahead(record);
    return record;
  });
  if (!obstacle.empty()) miss.reason = "it cannot be cached: " + obstacle;
  const Seconds share = cost.time / product.arches.size();
  for (const std::string& arch : product.arches) {
    workspace.journal.add(
        {Event::Kind::device_pass, Event::Outcome::compiled, arch, miss.reason, start, share});
    start += share;
  }
  return result;
}

}  // namespace

std::vector<std::string> passes_for(const std::vector<std::string>& arches) {
  std::set<std::string> passes;
  for (const std::string& arch : arches) passes.insert(kb::replaced(arch, "compute_", "sm_"));
  return {passes.begin(), passes.end()};
}

Result compile_cuda(const Invocation& invocation, Workspace& workspace) {
  const auto is_unclear = [](const Flag& flag) {
    return flag.role == Role::unsupported || flag.role == Role::input ||
           flag.role == Role::response_file || flag.role == Role::depfile_kind ||
           flag.is_about_outputs();
  };
  if (std::ranges::any_of(read_flags(CudaInstall::hidden_flags(), Driver::nvcc), is_unclear) ||
      invocation.asks_the_machine()) {
    return {.end = Result::End::not_understood, .reason = "some of its flags are not in sight"};
  }
  if (workspace.store.scratch().find_first_of("$`\\\",") != std::string::npos)
    return {.end = Result::End::not_understood,
            .reason = "nvcc would let a shell read the cache's path"};

  const CommandKey key =
      workspace.key("nvcc", portable_flags(invocation, workspace.anchors),
                    driver_identity(invocation, workspace.anchors, workspace.store));
  Workspace::Lookup lookup = workspace.find(key);
  if (!lookup.product) return run_nvcc(invocation, workspace, key, std::move(lookup));
  for (const std::string& arch : lookup.product->arches)
    workspace.journal.add({Event::Kind::device_pass, Event::Outcome::cached, arch});
  return {.product = std::move(*lookup.product)};
}

}  // namespace aot::cc
