#include "aot/triage/replacements.h"

#include <map>
#include <set>
#include <span>

#include <fmt/core.h>

#include "loader/gpu/image.h"
#include "support/error.h"
#include "support/host/amounts.h"
#include "support/text.h"

namespace aot {
namespace {

using Files = std::span<const std::unique_ptr<kb::BundleFile>>;

// A unit has no one symbol, and any of its objects may be loaded.
bool has_kernel(const kb::BundleFile& file, uint64_t frame, std::string_view symbol) {
  if (symbol.empty() || symbol == kb::several_kernels) return true;
  return std::ranges::count(kb::read_kernels(file.frames().read(frame)), symbol,
                            &kb::Signature::symbol) != 0;
}

// The one of `overlays` that has other code for the kernel than `base`, or null.
const kb::BundleFile* replacer_of(Files overlays, const kb::BundleFile& base, const kb::Gpu& gpu,
                                  const kb::KernelRecord& kernel) {
  for (const std::string_view object : kernel.objects()) {
    const std::optional<uint64_t> own = base.objects().find(gpu, object);
    for (const auto& overlay : overlays) {
      const std::optional<uint64_t> frame = overlay->objects().find(gpu, object);
      if (!own || !frame) continue;
      if (overlay->frames().entry(*frame).checksum == base.frames().entry(*own).checksum) break;
      if (has_kernel(*overlay, *frame, object == kernel.object ? kernel.symbol : ""))
        return overlay.get();
    }
  }
  return nullptr;
}

// What the overlays answer themselves, so that the base is never asked.
struct Shadow {
  Shadow(Files overlays, std::string_view op, const kb::Target& target) {
    for (const auto& overlay : overlays) {
      const std::unique_ptr<kb::OpEntry> entry = overlay->find_op(op);
      for (size_t i = 0; entry && i < entry->targets().size(); ++i) {
        if (entry->targets()[i] != target) continue;
        const std::unique_ptr<kb::Table> table = entry->table(i);
        for (uint64_t row = 0; row < table->size(); ++row) keys.insert(table->key(row));
        has_default |= table->default_kernel().has_value();
      }
    }
  }

  std::set<std::vector<kb::KeyCell>> keys;
  bool has_default = false;
};

void add_replacements(Files overlays, const kb::BundleFile& base, std::string_view op,
                      const kb::Table& table, std::vector<Replacement>& all) {
  const kb::Target& target = table.target();
  std::map<uint64_t, Replacement> replaced;  // by kernel
  for (uint64_t number = 0; number < table.kernel_count(); ++number) {
    const kb::KernelRecord kernel = table.kernel(number);
    if (const kb::BundleFile* overlay = replacer_of(overlays, base, {{target.arch}}, kernel))
      replaced[number] = {overlay->path(), base.path(), std::string(op), target,
                          std::string(kernel.name)};
  }
  if (replaced.empty()) return;
  const Shadow shadow(overlays, op, target);
  for (uint64_t row = 0; row < table.size(); ++row) {
    if (shadow.keys.contains(table.key(row))) continue;
    for (size_t position = 0; const auto number = table.kernel_number(row, position); ++position) {
      if (replaced.contains(*number)) ++replaced[*number].rows;
    }
  }
  for (auto& [number, replacement] : replaced) {
    replacement.is_default = !shadow.has_default && number == table.default_kernel();
    if (replacement.rows != 0 || replacement.is_default) all.push_back(std::move(replacement));
  }
}

}  // namespace

const kb::BundleFile* holder_of(const kb::SearchPath& path, const kb::Gpu& gpu,
                                std::string_view object, std::string_view symbol) {
  for (const auto& file : path.files()) {
    const std::optional<uint64_t> frame = file->objects().find(gpu, object);
    if (frame && has_kernel(*file, *frame, symbol)) return file.get();
  }
  return nullptr;
}

std::string Replacement::str() const {
  std::vector<std::string> users;
  if (rows != 0) users.push_back(kb::counted(rows, "row"));
  if (is_default) users.emplace_back("the default");
  return kb::printable(fmt::format("{} replaces the code of {} for {} of {} on {} in {}", overlay,
                                   kb::quote(kernel), kb::join(users, " and "), op, target.str(),
                                   base));
}

std::vector<Replacement> find_replacements(const kb::SearchPath& path) {
  std::vector<Replacement> all;
  for (size_t position = 1; position < path.files().size(); ++position) {
    const kb::BundleFile& base = *path.files()[position];
    for (const std::string_view op : base.op_names()) {
      const std::unique_ptr<kb::OpEntry> entry = base.find_op(op);
      for (size_t i = 0; entry && i < entry->targets().size(); ++i) {
        // The table for an arch's other counts repeats rows of these.
        if (entry->targets()[i].cu_count == 0) continue;
        add_replacements(Files(path.files()).first(position), base, op, *entry->table(i), all);
      }
    }
  }
  return all;
}

}  // namespace aot
