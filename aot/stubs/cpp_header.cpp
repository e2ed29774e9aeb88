#include <fmt/core.h>

#include "aot/stubs/identifiers.h"
#include "aot/stubs/sources.h"
#include "support/text.h"

namespace aot::stubs {
namespace {

std::string cpp_type(const Parameter& parameter) {
  const kb::ParameterType& type = parameter.type;
  if (type.kind == KB_TYPE_POINTER && parameter.size == sizeof(void*)) {
    return fmt::format("{}{}{}*", type.is_const ? "const " : "",
                       type.is_volatile ? "volatile " : "",
                       type.number.empty() ? "void" : type.number);
  }
  if (!type.number.empty()) return std::string(type.number);
  if (parameter.size == 0) return "kbundle::Argument";
  return fmt::format("kbundle::typed::Sized<{}>", parameter.size);
}

std::string launcher_type(const Stub& stub) {
  const std::string_view name = stub.parameters ? "Launcher" : "UntypedLauncher";
  const std::string types =
      stub.parameters ? "<" + kb::join(*stub.parameters, ", ", cpp_type) + ">" : "";
  std::string text = fmt::format("struct {0} : kbundle::typed::{1}{2} {{\n  using {1}::{1};\n",
                                 stub.type_name(), name, types);
  for (const auto& [setting, is_number] : stub.settings) {
    text += fmt::format(
        fmt::runtime(is_number ? "  int64_t {}() const {{ return number({}); }}\n"
                               : "  std::string {}() const {{ return setting({}).str(); }}\n"),
        setting.identifier, to_literal(setting.text));
  }
  return text + "};\n\n";
}

std::string constructor(const Interface& interface) {
  const auto prepared = [](const OpKey& op) {
    const auto column = [](const Name& name) { return to_literal(name.text); };
    return fmt::format("\n            {{bundle, {}, {{{}}}, flags}},", to_literal(op.name),
                       kb::join(op.columns, ", ", column));
  };
  std::string text =
      "  // The bundle must outlive it. The flags are those of kb_prepare.\n"
      "  explicit Kernels(const kbundle::Bundle& bundle, [[maybe_unused]] uint32_t flags = 0)\n"
      "      : _ops{" +
      kb::join(interface.ops, "", prepared) + "}";
  for (const Stub& stub : interface.stubs) {
    if (stub.op) continue;
    text += fmt::format(",\n        {}(bundle.kernel({}, {}))", stub.identifier,
                        to_literal(stub.object), to_literal(stub.symbol));
  }
  return text + " {}\n  Kernels(const kbundle::Bundle&&, uint32_t = 0) = delete;\n\n";
}

std::string member(const Interface& interface, const Stub& stub) {
  if (!stub.op) return fmt::format("  {} {};\n", stub.type_name(), stub.identifier);
  const std::vector<Name>& key = interface.ops[*stub.op].columns;
  const auto parameter = [](const Name& name) { return "kbundle::Value " + name.identifier; };
  return fmt::format("  {} {}({}) const {{ return {{_ops[{}].find({{{}}}), {}}}; }}\n",
                     stub.type_name(), stub.identifier, kb::join(key, ", ", parameter), *stub.op,
                     kb::join(key, ", ", &Name::identifier), stub.position);
}

}  // namespace

std::string cpp_header(const Interface& interface, const std::string& name_space) {
  const auto member_of = [&](const Stub& stub) { return member(interface, stub); };
  return fmt::format(
      "{0}#pragma once\n\n#include <kbundle/typed.hpp>\n\nnamespace {1} {{\n\n{2}"
      "class Kernels {{\n  std::vector<kbundle::typed::CheckedOp> _ops;\n\n public:\n{3}{4}}};\n\n"
      "}}  // namespace {1}\n",
      cpp_banner, name_space, kb::join(interface.stubs, "", launcher_type), constructor(interface),
      kb::join(interface.stubs, "", member_of));
}

}  // namespace aot::stubs
