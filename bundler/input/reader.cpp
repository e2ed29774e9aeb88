#include "bundler/input/reader.h"

#include <memory>

#include "support/error.h"

namespace bundler {
namespace {

Kernel to_kernel(const kb::KernelRecord& record) {
  Kernel kernel = {std::string(record.name), std::string(record.object),
                   std::string(record.symbol)};
  for (const auto& [name, value] : record.settings) kernel.settings.emplace(name, value);
  kernel.unit_objects.assign(record.unit_objects.begin(), record.unit_objects.end());
  return kernel;
}

std::shared_ptr<Choice> read_choice(const kb::Table& stored, uint64_t row,
                                    const std::vector<Kernel>& kernels) {
  auto choice = std::make_shared<Choice>();
  while (choice->config.size() < stored.schema().config.size()) {
    choice->config.emplace_back(stored.config_cell(row, choice->config.size()));
  }
  while (const auto kernel = stored.kernel_number(row, choice->kernels.size())) {
    choice->kernels.push_back(kernels[*kernel]);
  }
  return choice;
}

Table read_table(const kb::Table& stored) {
  std::vector<Kernel> kernels;
  while (kernels.size() < stored.kernel_count()) {
    kernels.push_back(to_kernel(stored.kernel(kernels.size())));
  }
  Table table = {.default_is_shared = stored.default_is_shared()};
  if (stored.default_kernel()) table.default_kernel = kernels[*stored.default_kernel()];
  std::map<uint64_t, std::shared_ptr<const Choice>> choices;
  for (uint64_t number = 0; number < stored.size(); ++number) {
    const kb::RowRecord row = stored.row(number);
    std::shared_ptr<const Choice>& choice = choices[row.choice];
    if (!choice) choice = read_choice(stored, number, kernels);
    table.rows.push_back({.key = stored.key(number),
                          .choice = choice,
                          .tuned_cu_count = row.tuned_cu_count,
                          .is_shared = row.is_shared,
                          .rank = row.rank});
  }
  return table;
}

}  // namespace

Contents read_tables(const kb::BundleFile& file) {
  Contents contents = {.project = file.project_id(),
                       .format_version = file.version(),
                       .provenance = file.provenance()};
  // A setting from a newer writer still reads; it cannot be repeated.
  if (file.compression() >= 1 &&
      file.compression() <= static_cast<uint64_t>(Compression::smallest)) {
    contents.compression = static_cast<Compression>(file.compression());
  }
  for (const kb::Target& target : file.targets()) contents.targets.insert(target);
  for (const kb::Variant& variant : file.objects().variants()) contents.variants.insert(variant);
  for (const std::string_view name : file.op_names()) {
    const std::unique_ptr<kb::OpEntry> entry = file.find_op(name);
    if (!entry) throw kb::Error(KB_DAMAGED, file.path(), "the bundle's ops are out of order");
    Op& op = contents.ops[std::string(name)];
    op.schema = entry->schema();
    for (size_t table = 0; table < entry->targets().size(); ++table) {
      // The writer derives the table for an arch's other counts.
      const kb::Target& target = entry->targets()[table];
      if (target.cu_count != 0) op.tables[target] = read_table(*entry->table(table));
    }
  }
  return contents;
}

std::map<std::string, std::set<std::string>> unserved_ops(const kb::BundleFile& file) {
  std::set<std::string> arches;
  for (const kb::Target& target : file.targets()) arches.emplace(kb::plain_arch(target.arch));
  std::map<std::string, std::set<std::string>> unserved;
  for (const std::string_view name : file.op_names()) {
    const std::unique_ptr<kb::OpEntry> op = file.find_op(name);
    for (const std::string& arch : arches) {
      if (op && kb::best_arch(op->targets(), {arch}).empty()) unserved[arch].emplace(name);
    }
  }
  return unserved;
}

Contents read_contents(const std::string& path) {
  const auto file = std::make_shared<const kb::BundleFile>(path);
  Contents contents = read_tables(*file);
  // In the order of the frames, each base is still in the cache when it is needed.
  std::map<uint64_t, kb::Blob> by_frame;
  file->for_each_file([&](const kb::ObjectEntry& object) { by_frame[object.frame]; });
  for (auto& [frame, data] : by_frame) {
    data.read = [file, number = frame] { return file->frames().read(number); };
    const std::string bytes = data.read();
    data.size = bytes.size();
    data.digest = kb::digest_of(bytes);
  }
  file->for_each_file([&](const kb::ObjectEntry& object) {
    check_object_name(object.name, path);
    contents.objects.push_back(
        {object.name, object.target, by_frame[object.frame], object.is_listed, object.is_member});
  });
  return contents;
}

}  // namespace bundler
