#include "aot/job/check.h"

#include <memory>
#include <optional>
#include <span>

#include <llvm/Demangle/Demangle.h>
#include <re2/re2.h>

#include "bundler/input/code_object.h"
#include "bundler/input/offload_bundle.h"
#include "support/error.h"
#include "support/host/files.h"
#include "support/text.h"

namespace aot {
namespace {

using Names = std::vector<std::string>;

constexpr size_t symbols_shown = 5;

Names take_from_bundle(kb::Bytes bytes, const std::string& arch) {
  Names objects;
  for (auto& [id, object] : bundler::unbundle(bytes)) {
    if (kb::split(id, ":").front().ends_with("-" + arch)) objects.push_back(std::move(object));
  }
  if (objects.empty()) throw kb::Error("the offload bundle has no object for " + arch);
  return objects;
}

std::optional<std::string> function_name(const std::string& symbol) {
  llvm::ItaniumPartialDemangler demangler;
  if (!symbol.starts_with("_Z") || demangler.partialDemangle(symbol.c_str())) return std::nullopt;
  const std::unique_ptr<char, void (*)(void*)> text(demangler.getFunctionName(nullptr, nullptr),
                                                    std::free);
  return text ? std::optional<std::string>(text.get()) : std::nullopt;
}

// "ns::gemm<64,64>": with no parameters, result or spaces.
std::string plain_name(std::string name) {
  if (const auto text = function_name(name)) {
    name = *text;
  } else if (const auto disguised = function_name(kb::replaced(name, "DF16b", "DF00_"))) {
    // LLVM 18 cannot read __bf16, so it was shown a _Float00. The same letters may be in a name.
    name = kb::replaced(kb::replaced(*disguised, "_Float00", "std::bfloat16_t"), "DF00_", "DF16b");
  }
  std::erase(name, ' ');
  return name;
}

// Whether `name` is `wanted`, give or take namespaces in front.
bool is_named(std::string_view name, std::string_view wanted) {
  return ("::" + std::string(name))
      .ends_with((wanted.starts_with("::") ? "" : "::") + std::string(wanted));
}

std::string_view without_arguments(std::string_view name) { return name.substr(0, name.find('<')); }

std::string list_of(const Names& symbols) {
  const size_t shown = std::min(symbols.size(), symbols_shown);
  return kb::join(std::span(symbols).first(shown), ", ", kb::quote) +
         (shown < symbols.size() ? ", ..." : "");
}

// A mangled 64 is 64u or 64l if that is the parameter's type.
std::string without_suffixes(std::string name) {
  static const RE2 suffixed(R"(\b(\d+)[ul]+\b)");
  RE2::GlobalReplace(&name, suffixed, "\\1");
  return name;
}

// Those of a template's `instances` that have the arguments of `name`. Throws if there is none.
Names with_arguments_of(const std::string& name, Names instances) {
  const std::string wanted = without_suffixes(plain_name(name));
  Names others;
  std::erase_if(instances, [&](const std::string& symbol) {
    return !is_named(without_suffixes(others.emplace_back(plain_name(symbol))), wanted);
  });
  if (!instances.empty()) return instances;
  throw kb::Error("there is no instance " + kb::quote(name) + ", only " + list_of(others));
}

}  // namespace

JobCode check_object(const Job& job, std::string bytes) {
  JobCode code;
  for (std::string& object : bundler::starts_offload_bundle(bytes)
                                 ? take_from_bundle(bytes, job.arch)
                                 : Names{std::move(bytes)}) {
    const bundler::CodeObjectInfo info = bundler::inspect_code_object(object, "");
    // A generator may be asked for sm_90 and write sm_90a, as Triton does, which the same GPU runs.
    if (info.target.arch != job.arch && info.target.arch != job.arch + "a") {
      throw kb::Error("the object is for " + info.target.str() + ", not " + job.arch);
    }
    bundler::check_loadable(object, info, "");
    if (std::ranges::count(code.objects, info.target, &CodeObject::target) != 0) {
      throw kb::Error("the offload bundle has two objects for " + info.target.str());
    }
    Names symbols;
    symbols.reserve(info.kernels.size());
    for (const bundler::KernelInfo& kernel : info.kernels) symbols.push_back(kernel.symbol);
    if (!code.objects.empty() && symbols != code.symbols) {
      throw kb::Error("the objects for " + code.objects.front().target.str() + " and " +
                      info.target.str() + " hold different kernels");
    }
    code.symbols = std::move(symbols);
    code.objects.push_back({kb::Blob::in_memory(std::move(object)), info.target});
  }
  return code;
}

std::optional<std::string> fault_in(const std::map<std::string, std::string>& settings) {
  const auto lds = settings.find("dynamic_lds_bytes");
  if (lds == settings.end() || lds->second.empty() || kb::parse_integer<uint32_t>(lds->second))
    return std::nullopt;
  return "the setting dynamic_lds_bytes is " + kb::quote(lds->second) +
         ", which a launch will not use; give a plain number of bytes, such as 16384";
}

Names kernels_named(const std::string& name, Names symbols) {
  const std::string wanted = plain_name(name);
  std::erase_if(symbols, [&](const std::string& symbol) {
    return !is_named(without_arguments(plain_name(symbol)), without_arguments(wanted));
  });
  return symbols;
}

std::string choose_symbol(const Job& job, const Names& symbols) {
  if (job.is_unit || job.is_warm_up()) return "";
  if (symbols.empty()) throw kb::Error("the object holds no kernel");
  if (std::ranges::count(symbols, job.kernel) != 0) return job.kernel;
  const bool has_arguments = job.kernel.find('<') != std::string::npos;
  const bool takes_any = job.takes_only_kernel && symbols.size() == 1;
  if (takes_any && !has_arguments) return symbols.front();
  const auto* const recipe = std::get_if<SourceRecipe>(&job.recipe);
  const bool is_instance = job.kernel.empty() && recipe != nullptr;
  const std::string& asked = is_instance ? recipe->instantiate : job.kernel;

  Names found = kernels_named(asked, symbols);
  if (has_arguments && !found.empty()) found = with_arguments_of(asked, found);
  if (takes_any) return symbols.front();
  if (found.size() == 1 || (is_instance && !found.empty())) return found.front();
  if (found.empty() && !job.takes_only_kernel) {
    throw kb::Error("the object has no kernel " + kb::quote(asked) + ", only " + list_of(symbols));
  }
  Names exact = found;
  std::erase_if(exact,
                [&](const std::string& symbol) { return plain_name(symbol) != plain_name(asked); });
  if (exact.size() == 1) return exact.front();
  throw kb::Error("the object holds several kernels, so the provider's `symbol` must name one of " +
                  list_of(found.empty() ? symbols : found));
}

// A function goes by its name with or without its template arguments and its outer namespaces.
SymbolIndex::SymbolIndex(Names symbols) : symbols_(std::move(symbols)) {
  for (const std::string& symbol : symbols_) {
    const std::string whole = without_suffixes(plain_name(symbol));
    const size_t arguments = without_arguments(whole).size();
    std::set<std::string> names = {symbol};
    for (size_t start = 0; start < arguments;
         start = std::min(whole.find("::", start), arguments) + 2) {
      names.insert({whole.substr(start), whole.substr(start, arguments - start)});
    }
    for (const std::string& name : names) by_name_[name].push_back(symbol);
  }
}

const Names* SymbolIndex::find(const std::string& name) const {
  const std::string plain =
      without_suffixes(plain_name(name)).substr(name.starts_with("::") ? 2 : 0);
  for (const std::string& key : {name, plain, std::string(without_arguments(plain))}) {
    if (const auto found = by_name_.find(key); found != by_name_.end()) return &found->second;
  }
  return nullptr;
}

std::string SymbolIndex::choose(const Job& job) const {
  const Names* const candidates = find(job.kernel);
  return choose_symbol(job, candidates != nullptr ? *candidates : symbols_);
}

}  // namespace aot
