#include "aot/cc/unit.h"

#include "aot/cc/command/arches.h"
#include "aot/cc/nvcc.h"
#include "aot/cc/run/identity.h"
#include "support/host/atomic_file.h"
#include "support/host/files.h"

namespace aot::cc {
namespace {

using Arches = std::set<std::string>;

class UnitBuilder {
 public:
  UnitBuilder(const Invocation& invocation, Workspace& workspace)
      : invocation_(invocation), workspace_(workspace), hip_(workspace) {}

  UnitOutcome build() && {
    const UnitRules rules = UnitRules::load(workspace_.settings);
    outcome_.skipped = rules.skipped(invocation_.source, arches_of(invocation_));
    const bool is_checked = workspace_.journal.takes_check();
    const Product& product = outcome_.result.product;
    do {
      if (!compile()) break;
      // A library may fill in its variables on any GPU, and HIP itself looks up the managed ones.
      if (product.registers_variables && !outcome_.skipped.empty()) {
        outcome_.skipped.clear();
        if (!compile()) break;
      }
      if (is_checked && !was_checked_ && !check()) break;
    } while (!(rules.empty() || product.shared_kernels.empty() ? write() : write_among_siblings()));
    outcome_.suspect_headers = std::move(hip_.suspect_headers);
    return std::move(outcome_);
  }

 private:
  Result compile(const Invocation& invocation, const Arches& skipped) {
    return invocation.driver == Driver::nvcc ? compile_cuda(invocation, workspace_)
                                             : hip_.compile(invocation, skipped);
  }

  bool compile() {
    outcome_.result = compile(invocation_, outcome_.skipped);
    return outcome_.result.end == Result::End::done;
  }

  Arches built_arches() const {
    Arches built;
    for (const std::string& name : outcome_.result.product.arches)
      built.insert(name.substr(0, name.find(':')));
    return built;
  }

  bool is_as_plain() {
    const Product& product = outcome_.result.product;
    if (invocation_.driver == Driver::nvcc) {
      workspace_.takes_shortcuts = false;
      return compile(invocation_, {}).product.code == product.code;
    }
    if (outcome_.skipped.empty()) return hip_.is_as_plain(invocation_, product);
    // The plain command for the other arches has these same passes, and no guard.
    Invocation narrower = invocation_;
    narrow(narrower, built_arches());
    return hip_.is_as_plain(narrower, compile(narrower, {}).product);
  }

  // What differs is compiled again with no shortcut, which also mends the cache.
  bool check() {
    if (outcome_.result.product.arches.empty()) return true;
    was_checked_ = true;
    const bool is_same = is_as_plain();
    if (kb::interrupted()) return false;
    outcome_.differs_from_plain = !is_same;
    workspace_.journal.add({.kind = Event::Kind::check,
                            .outcome = is_same ? Event::Outcome::compiled : Event::Outcome::failed,
                            .reason = "its object differs from that of the plain command"});
    workspace_.takes_shortcuts = is_same;
    return is_same || compile();
  }

  bool write() const {
    constexpr auto unsynced = kb::AtomicFile::Durability::unsynced;
    const Product& product = outcome_.result.product;
    if (const auto depfile = invocation_.depfile())
      kb::write_file(depfile->path, depfile->rule.text(product.dependencies), unsynced);
    kb::write_file(invocation_.output, product.object, unsynced);
    return true;
  }

  // False if it must first be compiled for more arches.
  bool write_among_siblings() {
    const Product& product = outcome_.result.product;
    const std::string& here = workspace_.anchors.root;
    const Sibling unit = {kb::path_from(here, invocation_.output),
                          {product.shared_kernels.begin(), product.shared_kernels.end()},
                          built_arches(),
                          outcome_.skipped,
                          here,
                          invocation_.command(),
                          steering_variables(invocation_)};
    const Siblings siblings(workspace_.store, workspace_.settings.project);
    outcome_.lacking.clear();
    for (Sibling& other : siblings.of(unit)) {
      for (const std::string& arch : other.built) outcome_.skipped.erase(arch);
      const auto is_built = [&](const std::string& arch) { return unit.built.contains(arch); };
      if (std::ranges::any_of(other.skipped, is_built))
        outcome_.lacking.push_back(std::move(other));
    }
    if (outcome_.skipped != unit.skipped) return false;
    siblings.add(unit);
    return write();
  }

  const Invocation& invocation_;
  Workspace& workspace_;
  HipCompiler hip_;
  UnitOutcome outcome_;
  bool was_checked_ = false;
};

}  // namespace

UnitOutcome build_unit(const Invocation& invocation, const Settings& settings,
                       const std::string& cache_folder, const Journal& journal) {
  Workspace workspace(invocation, settings, cache_folder, journal);
  try {
    return UnitBuilder(invocation, workspace).build();
  } catch (const std::runtime_error& error) {
    // The plain command needs neither our cache nor our scratch files.
    if (!kb::interrupted())
      journal.warn(invocation.source + " is compiled by the plain command: " + error.what());
    return {{Result::End::failed}};
  }
}

}  // namespace aot::cc
