#include "aot/tuner/bench/trial_files.h"

#include <kbundle/kbundle.hpp>

#include "bundler/write/writer.h"

namespace aot {

constexpr auto unsynced = kb::AtomicFile::Durability::unsynced;

std::string write_trial_bundle(const BenchSetup& setup, const Trial& trial, const Code& code) {
  const kb::Target target = setup.gpu.target();
  bundler::Contents contents;
  contents.project.names = {setup.op.name};
  contents.compression = bundler::Compression::fast;
  contents.targets = {target};
  contents.objects = code.objects;
  for (const kb::Variant& variant : setup.variants) {
    if (variant.arch == target.arch) contents.variants.insert(variant);
  }
  bundler::Op& op = contents.ops[setup.op.name];
  op.schema = setup.schema;
  op.tables[target].rows.push_back(
      {trial.shape.key,
       std::make_shared<bundler::Choice>(bundler::Choice{trial.config, {code.kernel}}),
       target.cu_count});
  const std::string path = setup.folder + "/trial.kbundle";
  kb::write_file(path, bundler::bundle_bytes(contents, 1), unsynced);
  return path;
}

Scope write_trial_files(const BenchSetup& setup, const Trial& trial) {
  const bundler::Kernel& kernel = trial.code.kernel;
  const std::string bundle = write_trial_bundle(setup, trial, trial.code);
  std::string object;
  if (!kernel.object.empty()) {
    object = setup.folder + (kb::is_cuda(setup.gpu.id.arch) ? "/trial.cubin" : "/trial.co");
    const std::string gpu = setup.gpu.str();
    kb::write_file(object, kbundle::Bundle(bundle).read_object(gpu.c_str(), kernel.object.c_str()),
                   unsynced);
  }
  return {{"bundle", bundle}, {"object", object}, {"symbol", kernel.symbol}};
}

}  // namespace aot
