#include "aot/cc/command/arches.h"

#include "loader/gpu/target.h"
#include "support/host/files.h"
#include "support/text.h"

namespace aot::cc {
namespace {

using Names = std::vector<std::string>;

constexpr std::string_view ptx_prefix = "compute_";

// Where the list starts in "arch=compute_90,code=[sm_90,compute_90]". Other values are all list.
size_t list_start(std::string_view value) {
  const size_t code = value.find("code=");
  return code == std::string_view::npos ? 0 : code + 5;
}

Names listed_in(std::string_view value) {
  Names names;
  for (const std::string_view name : kb::split(value.substr(list_start(value)), ",[]\"\\ ")) {
    if (!name.empty()) names.emplace_back(name);
  }
  return names;
}

// nvcc's -arch names code only where no -code does.
bool names_code(const Flag& flag, const Invocation& invocation) {
  return flag.role == Role::arch || (flag.role == Role::virtual_arch && !invocation.has("-code") &&
                                     !invocation.has("--gpu-code"));
}

// "gfx942:xnack-" gives "gfx942", and "compute_90a" gives "sm_90a".
std::string arch_in(const std::string& name) {
  return kb::replaced(name.substr(0, name.find(':')), ptx_prefix, "sm_");
}

// Finished code beats what the driver must compile at run time, and of that the newest is best.
std::optional<int> fallback_rank(const std::string& name, const Invocation& invocation,
                                 const std::string& target) {
  const auto number = [](std::string_view arch) {
    return kb::parse_integer<int>(arch.substr(arch.find('_') + 1));
  };
  const auto suits = kb::suitability({arch_in(name)}, {target});
  if (suits && !name.starts_with(ptx_prefix)) return 1000 + *suits;
  if (name == "amdgcnspirv") return 0;
  const bool has_ptx = name.starts_with(ptx_prefix) ||
                       std::ranges::count(invocation.values(Role::virtual_arch), name) != 0;
  if (!has_ptx || !kb::is_cuda(target)) return std::nullopt;
  return suits || number(name) <= number(kb::plain_arch(target)) ? number(name) : std::nullopt;
}

void keep_for(const std::string& target, const Names& names, const Invocation& invocation,
              std::set<std::string>& kept) {
  bool has_own = false;
  const std::string* best = nullptr;
  std::optional<int> best_rank;
  for (const std::string& name : names) {
    if (kb::plain_arch(arch_in(name)) == kb::plain_arch(target)) {
      kept.insert(name);
      has_own = true;
    } else if (const auto rank = fallback_rank(name, invocation, target); rank > best_rank) {
      best = &name;
      best_rank = rank;
    }
  }
  if (has_own || best == nullptr) return;
  // With each of its settings for xnack and sramecc.
  for (const std::string& name : names) {
    if (name.substr(0, name.find(':')) == best->substr(0, best->find(':'))) kept.insert(name);
  }
}

Flag flag_for(const std::string& target) {
  const bool is_cuda = kb::is_cuda(target);
  const std::string value =
      is_cuda ? "arch=" + kb::replaced(target, "sm_", ptx_prefix) + ",code=" + target : target;
  return {Role::arch, {(is_cuda ? "-gencode=" : "--offload-arch=") + value}, value};
}

void set_list(Flag& flag, const Names& names) {
  const size_t start = list_start(flag.value);
  const std::string list = kb::join(names, ",");
  const std::string value =
      flag.value.substr(0, start) + (start != 0 && names.size() > 1 ? "[" + list + "]" : list);
  std::string& word = flag.words.back();
  word.replace(word.size() - flag.value.size(), flag.value.size(), value);
  flag.value = value;
}

}  // namespace

Names arches_of(const Invocation& invocation) {
  Names names;
  for (const Flag& flag : invocation.flags) {
    if (!names_code(flag, invocation)) continue;
    for (std::string& name : listed_in(flag.value)) {
      if (std::ranges::count(names, name) == 0) names.push_back(std::move(name));
    }
  }
  return names;
}

Narrowing narrow(Invocation& invocation, const std::set<std::string>& target_arches) {
  Names targets;
  std::ranges::copy_if(target_arches, std::back_inserter(targets), [&](const std::string& arch) {
    return kb::is_cuda(arch) == (invocation.driver == Driver::nvcc);
  });
  if (targets.empty()) return {};
  std::erase_if(invocation.flags, [](const Flag& flag) {
    return (flag.role == Role::virtual_arch && flag.value.starts_with("all")) ||
           (flag.role == Role::arch && flag.value == "native");
  });
  const Names names = arches_of(invocation);
  if (names.empty()) {
    std::ranges::transform(targets, std::back_inserter(invocation.flags), flag_for);
    return {};
  }

  std::set<std::string> kept;
  for (const std::string& target : targets) keep_for(target, names, invocation, kept);
  if (kept.empty()) return {.serves_no_target = true};
  const auto is_dropped = [&](const std::string& name) { return !kept.contains(name); };
  std::vector<Flag> flags;
  for (Flag flag : invocation.flags) {
    Names own = names_code(flag, invocation) ? listed_in(flag.value) : Names();
    if (std::erase_if(own, is_dropped) != 0) {
      if (own.empty()) continue;
      set_list(flag, own);
    }
    flags.push_back(std::move(flag));
  }
  invocation.flags = std::move(flags);
  Narrowing narrowing;
  std::ranges::copy_if(names, std::back_inserter(narrowing.dropped), is_dropped);
  return narrowing;
}

}  // namespace aot::cc
