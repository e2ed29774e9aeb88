#include <elf.h>

#include <algorithm>

#include <fmt/core.h>

#include "bundler/input/code_object.h"
#include "bundler/input/offload_bundle.h"
#include "bundler/input/placeholder.h"
#include "bundler/input/spool.h"
#include "loader/format/model/limits.h"
#include "shim/note/portable_code.h"
#include "slim/code/container.h"
#include "support/error.h"
#include "support/load.h"

namespace slim {
namespace {

using shim::Place;

constexpr uint64_t page_size = 4096;  // HIP reads no more of a plain bundle's table
constexpr size_t head_size = 512;     // enough to tell an ELF file, or a placeholder

kb::TargetId target_of(std::string_view id) try {
  if (id.ends_with(shim::spirv_arch)) return {std::string(shim::spirv_arch)};
  const size_t start = id.find("-gfx");
  return start == id.npos ? kb::TargetId() : kb::parse_any_gpu(id.substr(start + 1)).id;
} catch (const kb::Error&) {
  return {};  // a feature that is not known here
}

class OffloadContainer final : public Container {
 public:
  OffloadContainer(kb::Bytes bytes, const std::shared_ptr<bundler::Spool>& spool,
                   bundler::ExpansionBudget& budget, const Release& release) {
    const auto [bundle, spool_start] = spool->read_bundle(bytes, budget);
    stored = bytes.substr(0, bundle.stored_size);
    is_compressed = bundle.is_compressed;
    layout_ = bundle.entries;
    const auto read = [=, plain = stored, in_spool = is_compressed, start = spool_start](
                          uint64_t offset, uint64_t size) {
      if (in_spool) return spool->read(start + offset, size);
      std::string copy(plain.substr(offset, size));
      release(plain.substr(offset, size));
      return copy;
    };
    double total = 1;
    for (const bundler::OffloadEntry& entry : layout_) total += static_cast<double>(entry.size);
    const double ratio = is_compressed ? static_cast<double>(stored.size()) / total : 1;
    for (const bundler::OffloadEntry& entry : layout_) {
      if (entry.size > kb::max_object_size) {
        throw kb::Error(fmt::format("{} has {} bytes, and the limit for an object is {}",
                                    kb::quote(entry.id), entry.size, kb::max_object_size));
      }
      const std::string& head = heads_.emplace_back(
          entry.size == 0 ? "" : read(entry.offset, std::min(entry.size, head_size)));
      add_entry(entry.id, head, static_cast<uint64_t>(static_cast<double>(entry.size) * ratio));
      entries.back().read = [read, offset = entry.offset, size = entry.size] {
        return size == 0 ? "" : read(offset, size);
      };
    }
    if (bundler::offload_table(layout_).size() > page_size) {
      why_not_moved = "it has more targets than HIP reads of a plain bundle";
    }
  }

  RewrittenContainer rewrite(std::span<const Place> places,
                             std::span<const uint64_t> /*object_sizes*/) const override {
    std::vector<bundler::OffloadEntry> layout = layout_;
    RewrittenContainer result = {.bytes = bundler::offload_table(layout)};
    for (size_t i = 0; i < layout.size(); ++i) {
      const bool stays = places[i] == Place::library;
      const std::string bytes = stays ? entries[i].read() : placeholder(i);
      const bool is_code = stays && !bytes.empty() && !bundler::is_placeholder(bytes);
      if (is_code) result.alignment = page_size;
      result.bytes.resize(kb::align_up(result.bytes.size(), is_code ? page_size : 8));
      layout[i].offset = result.bytes.size();
      layout[i].size = bytes.size();
      result.bytes += bytes;
      result.entries.push_back(
          {.header = layout[i].id, .address = layout[i].offset, .size_in_library = bytes.size()});
    }
    // Portable code that has gone needs no entry.
    std::erase_if(layout, [&](const bundler::OffloadEntry& entry) {
      return entry.size == 0 && shim::is_portable(target_of(entry.id));
    });
    const std::string table = bundler::offload_table(layout);
    result.bytes.replace(0, table.size(), table);
    if (is_compressed && std::ranges::count(places, Place::bundle) == 0) {
      result.bytes = bundler::compress_like(stored, result.bytes);
      result.alignment = 8;
    }
    return result;
  }

 private:
  std::string placeholder(size_t index) const {
    const ContainerEntry& entry = entries[index];
    if (entry.is_placeholder) return entry.read();
    if (!entry.is_machine_code) return "";
    if (!may_have_managed_variables) return bundler::placeholder_for(heads_[index], {});
    return bundler::placeholder_for(heads_[index], bundler::managed_variables_of(entry.read()));
  }

  void add_entry(const std::string& id, kb::Bytes head, uint64_t stored_size) {
    ContainerEntry& entry = entries.emplace_back(ContainerEntry{.stored_size = stored_size});
    const kb::TargetId target = target_of(id);
    entry.is_placeholder = bundler::is_placeholder(head);
    entry.is_machine_code = !target.arch.empty() && !shim::is_portable(target) &&
                            head.size() >= sizeof(Elf64_Ehdr) && bundler::is_for_gpu(head);
    if (entry.is_machine_code || shim::is_portable(target)) entry.target = target;
    if (entry.is_machine_code && !id.starts_with("hipv4-")) {
      why_not_lazy = "HIP reads code of this old kind when it starts";
    }
  }

  std::vector<bundler::OffloadEntry> layout_;
  std::vector<std::string> heads_;
};

}  // namespace

Containers read_offload_bundles(kb::Bytes section, const Release& release) {
  const auto spool = std::make_shared<bundler::Spool>();
  bundler::ExpansionBudget budget;
  return read_padded(section, [&](kb::Bytes rest) {
    auto container = std::make_unique<OffloadContainer>(rest, spool, budget, release);
    release(container->stored);
    return container;
  });
}

}  // namespace slim
