#pragma once

#include <atomic>
#include <span>
#include <string>
#include <string_view>

#include <kbundle/kbundle.h>

#include "loader/format/model/table.h"
#include "loader/lookup/modules.h"
#include "loader/runtime/runtime.h"

namespace kb {

// A kernel by name, which is loaded on each device when it is first needed there. After that,
// getting its function and launching it take no lock and allocate nothing.
class Kernel {
 public:
  // `arch` is that of the table which names the kernel, or empty if none does.
  Kernel(Modules& modules, KernelRecord record, std::string arch);

  const KernelRecord& record() const { return record_; }
  bool is_external() const { return record_.object.empty(); }

  // All four are for the active device. A plain launch needs no options.
  const Function& load() const;
  ModuleSet preload() const;  // every kernel of a unit, and nothing of an external kernel
  void launch(const kb_launch_config& config, const kb_launch_options* options,
              std::span<const kb_argument> arguments) const;
  void launch_packed(const kb_launch_config& config, const kb_launch_options* options,
                     Bytes arguments) const;

 private:
  void check_types(const Function& function, const kb_type* given) const;
  void check_options(const Signature& signature, const kb_launch_config& config,
                     const kb_launch_options& options) const;
  void check_and_launch(const Function& function, const kb_launch_config& config,
                        const kb_launch_options* options, Bytes arguments) const;
  void launch_adjusted(const Function& function, const kb_launch_config& asked,
                       const kb_launch_options* options, Bytes arguments) const;
  kb_launch_config with_declared_lds(kb_launch_config config) const;
  [[noreturn]] void refuse(const std::string& why) const;

  Modules& modules_;
  KernelRecord record_;
  std::string arch_;
  uint32_t lds_bytes_;  // the least dynamic LDS that a launch gets
  mutable std::atomic<bool> has_logged_lds_ = false;
  PerDevice<Function> functions_;
};

}  // namespace kb
