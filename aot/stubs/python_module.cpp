#include <fmt/core.h>

#include "aot/stubs/identifiers.h"
#include "aot/stubs/sources.h"
#include "support/text.h"

namespace aot::stubs {
namespace {

// In a str, an octal escape is a code point and not a byte.
std::string python_text(std::string_view text) {
  const bool is_ascii = std::ranges::all_of(text, [](unsigned char c) { return c < 0x80; });
  return is_ascii ? to_literal(text) : "b" + to_literal(text) + ".decode()";
}

std::string_view annotation(const kb::ParameterType& type) {
  if (type.kind == KB_TYPE_POINTER) return "_typed.Pointer";
  if (type.kind == KB_TYPE_FLOAT) return "float";
  return type.kind == KB_TYPE_INTEGER ? "int" : "_typed.Argument";
}

// The dtypes that a pointer takes, or nothing for any. Pointers to 8 and 16 bits stand for the
// narrow floats too often to be held to integers.
std::string_view dtypes(const kb::ParameterType& type) {
  if (type.kind != KB_TYPE_POINTER) return "";
  if (type.number == "float") return R"("float32")";
  if (type.number == "double") return R"("float64")";
  if (type.number.ends_with("int")) return R"("int32", "uint32")";
  return type.number.ends_with("long") ? R"("int64", "uint64")" : "";
}

std::string call_method(const Stub& stub) {
  std::string parameters =
      stub.parameters ? "" : "        /,\n        *arguments: _typed.Argument,\n";
  std::string arguments = stub.parameters ? "" : ", *arguments";
  std::string checks;
  if (stub.parameters) {
    for (size_t i = 0; i < stub.parameters->size(); ++i) {
      const kb::ParameterType& type = (*stub.parameters)[i].type;
      parameters += fmt::format("        a{}: {},\n", i, annotation(type));
      arguments += fmt::format(", a{}", i);
      if (dtypes(type).empty()) continue;
      checks += fmt::format("        self._check_dtype({0}, a{0}, {1})\n", i, dtypes(type));
    }
    parameters += "        /,\n        *,\n";
  }
  return fmt::format(R"(    def __call__(
        self,
        grid: _typed.Extent,
        block: _typed.Extent,
{}        stream: _typed.Stream = None,
        lds_bytes: int | None = None,
        cooperative: bool = False,
        cluster: _typed.Extent | None = None,
    ) -> None:
{}        self.kernel.launch(
            grid, block{},
            stream=stream, lds_bytes=lds_bytes, cooperative=cooperative, cluster=cluster,
        )
)",
                     parameters, checks, arguments);
}

std::string launcher_class(const Stub& stub) {
  std::string text =
      fmt::format("class {}(_typed.Launcher):\n    __slots__ = ()\n\n", stub.type_name());
  for (const auto& [setting, is_number] : stub.settings) {
    text += fmt::format(
        "    @property\n    def {0}(self) -> {1}:\n        return {1}(self.kernel[{2}])\n\n",
        setting.identifier, is_number ? "int" : "str", python_text(setting.text));
  }
  return text + call_method(stub) + "\n\n";
}

std::string constructor(const Interface& interface) {
  std::string text = R"(    def __init__(
        self, bundle: kbundle.Bundle, *, borrow: bool = False, record_misses: bool = False
    ) -> None:
        self._ops: list[_typed.CheckedOp] = [
)";
  for (const OpKey& op : interface.ops) {
    const auto column = [](const Name& name) { return python_text(name.text); };
    text += fmt::format("            _typed.CheckedOp(bundle, {}, [{}], borrow, record_misses),\n",
                        python_text(op.name), kb::join(op.columns, ", ", column));
  }
  text += "        ]\n";
  for (const Stub& stub : interface.stubs) {
    if (stub.op) continue;
    text += fmt::format("        self.{} = {}(bundle.kernel({}, {}))\n", stub.identifier,
                        stub.type_name(), python_text(stub.object), python_text(stub.symbol));
  }
  return text;
}

std::string lookup_method(const Interface& interface, const Stub& stub) {
  if (!stub.op) return "";
  const std::vector<Name>& key = interface.ops[*stub.op].columns;
  const auto parameter = [](const Name& name) { return ", " + name.identifier + ": object"; };
  return fmt::format(
      "\n    def {0}(self{1}) -> {2}:\n        return {2}(*self._ops[{3}].find({4}, [{5}]))\n",
      stub.identifier, kb::join(key, "", parameter), stub.type_name(), *stub.op, stub.position,
      kb::join(key, ", ", &Name::identifier));
}

}  // namespace

std::string python_module(const Interface& interface) {
  const auto method = [&](const Stub& stub) { return lookup_method(interface, stub); };
  return fmt::format(
      "{}from __future__ import annotations\n\nimport kbundle\nfrom kbundle import typed as _typed"
      "\n\n\n{}class Kernels:\n{}{}",
      python_banner, kb::join(interface.stubs, "", launcher_class), constructor(interface),
      kb::join(interface.stubs, "", method));
}

}  // namespace aot::stubs
