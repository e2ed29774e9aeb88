#include "aot/build/receipt.h"

#include <unistd.h>

#include <llvm/Support/MemoryBuffer.h>

#include "aot/build/bundle_note.h"
#include "aot/cache/optional_cache.h"
#include "aot/cache/recheck.h"
#include "aot/toolchain/python_modules.h"
#include "support/host/files.h"
#include "support/host/output_guard.h"
#include "support/load.h"

namespace aot {
namespace {

using kb::Observation;
using kb::Question;

// All the others count, so that none can be forgotten. Shells and make change these from run to
// run.
constexpr std::array<std::string_view, 6> idle_variables = {"_",         "OLDPWD", "SHLVL",
                                                            "MAKEFLAGS", "MFLAGS", "MAKELEVEL"};

std::set<std::string> variables() {
  std::set<std::string> all;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view variable = *entry;
    if (std::ranges::count(idle_variables, variable.substr(0, variable.find('='))) == 0)
      all.emplace(variable);
  }
  return all;
}

// The flags count word for word, for the same reason. Empty if something cannot be told.
Id all_that_is_given(const OpenedProject& opened, const Store& store) {
  const auto words = llvm::MemoryBuffer::getFileAsStream("/proc/self/cmdline");
  const Id program = own_program_id(store);
  if (!words || program.empty()) return {};
  const Project& project = opened.project;
  const TargetList& targets = opened.options.targets;
  return Fields(program, std::string_view((*words)->getBuffer()), variables(), geteuid(),
                store.folder(), kb::join(targets.targets, ";", &kb::Target::str),
                project.root.native(), project.manifest_path.native(), project.manifest_text,
                opened.generated.folders)
      .id();
}

std::set<std::string> pythons_of(const Manifest& manifest) {
  std::set<std::string> programs;
  for (const OpSpec& op : manifest.ops) {
    for (const Provider& provider : op.providers) {
      if (provider.needs.empty() || provider.command.empty()) continue;
      const Pattern& program = provider.command.front();
      if (program.names().empty()) programs.insert(program.fill({}));
    }
  }
  return programs;
}

void write_observations(const std::vector<Observation>& observations, Fields& fields) {
  for (const Observation& one : observations) {
    fields.add(kb::bytes_of(std::array{static_cast<uint64_t>(one.question), one.stamp}));
    fields.add(one.path);
    fields.add_pair(one.detail, one.answer);
  }
}

std::vector<Observation> read_observations(FieldReader& fields) {
  std::vector<Observation> observations;
  while (!fields.at_end()) {
    std::array<uint64_t, 2> numbers{};
    fields.text().copy(reinterpret_cast<char*>(numbers.data()), sizeof numbers);
    observations.push_back({static_cast<Question>(numbers[0]), std::string(fields.text()),
                            std::string(fields.text()), std::string(fields.text()), numbers[1]});
  }
  return observations;
}

}  // namespace

ReceiptSlot::ReceiptSlot(const OpenedProject& opened, const CompileOptions& options,
                         const std::string& output)
    : root_(kb::real_path(opened.project.root)), pythons_(pythons_of(opened.project.manifest)) {
  // These ask for more than a bundle.
  if (options.checked_jobs > 0 || !options.trace.empty() || !options.compile_commands.empty())
    kb::spoil_transcript();
  if (!kb::is_noting()) return;
  try {
    const kb::Unnoted unnoted;
    id_ = Fields("receipt", std::filesystem::current_path().native(), output).id();
    store_ = cache_if_usable(options.cache_dir);
    if (store_) given_ = all_that_is_given(opened, *store_);
  } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): `given_` stays empty
  }
  if (given_.empty()) store_.reset();
  if (!store_) kb::spoil_transcript();
}

std::optional<Receipt> ReceiptSlot::redeem() const try {
  if (!store_) return std::nullopt;
  const kb::Unnoted unnoted;
  const std::string bytes = store_->read(Store::EntryKind::notes, id_).value_or("");
  FieldReader fields(bytes);
  if (fields.text() != given_) return std::nullopt;
  Receipt receipt = {BuildSummary::read_from(fields), std::string(fields.text()),
                     std::string(fields.text())};
  std::vector<Observation> observations = read_observations(fields);
  bool is_renewed = false;
  if (!holds(observations, is_renewed)) return std::nullopt;
  if (is_renewed) write(receipt, observations);
  return receipt;
} catch (const kb::Error&) {
  return std::nullopt;  // the full build says what is wrong
}

bool ReceiptSlot::holds(std::vector<Observation>& observations, bool& is_renewed) const {
  Rechecker rechecker;
  const Observation* output = nullptr;
  for (Observation& one : observations) {
    if (one.question == Question::output) {
      output = &one;
    } else if (one.question == Question::modules) {
      // A shared cache must not choose what runs.
      if (!pythons_.contains(one.path)) return false;
      const std::string lack = lack_of_modules(one.path, FieldReader(one.detail).list(), root_);
      kb::resume_interrupt();
      if (lack != one.answer) return false;
    } else if (!rechecker.holds(one)) {
      return false;
    }
  }
  is_renewed = rechecker.has_renewed_stamps();
  if (output == nullptr) return false;
  kb::guard_outputs({{output->path, "bundle"}}, {});
  return keep_output(output->path, output->answer).has_value();
}

void ReceiptSlot::keep(const Receipt& receipt, const PlannedProject& planned,
                       kb::Transcript& transcript) const try {
  if (!kb::is_noting() || !receipt.summary.bundle) return;
  // The next build may refuse the output now that it exists, or if it comes to lead elsewhere.
  const std::string& output = receipt.summary.bundle->path;
  kb::guard_outputs({{output, "bundle"}}, planned.inputs());
  kb::real_path(output);
  if (const auto observations = transcript.finish()) write(receipt, *observations);
} catch (const kb::Error&) {  // NOLINT(bugprone-empty-catch): the next build says why
}

void ReceiptSlot::write(const Receipt& receipt, const std::vector<Observation>& observations) const
    try {
  Fields fields(given_);
  receipt.summary.write_to(fields);
  fields.add_pair(receipt.planning_messages, receipt.building_messages);
  write_observations(observations, fields);
  store_->write(Store::EntryKind::notes, id_, fields.bytes());
} catch (const kb::Error&) {  // NOLINT(bugprone-empty-catch): the next build is only slower
}

}  // namespace aot
