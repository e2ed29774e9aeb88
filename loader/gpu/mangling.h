// What the loader reads from mangled C++ names, which it must do without LLVM.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "loader/gpu/signature.h"

namespace kb {

// A variable's name as its source has it, such as "filter::mask". For an instance of a template, or
// a variable inside a function, it is the symbol.
std::string source_name(std::string_view symbol);

struct ParameterType {
  kb_type kind = KB_TYPE_UNKNOWN;
  // The built-in type that it is or points to, such as "unsigned int". Empty for any other type.
  std::string_view number;
  // Of what a pointer points to. It counts as const where only the metadata tells of the pointer.
  bool is_const = false;
  bool is_volatile = false;

  bool operator==(const ParameterType&) const = default;
};

struct Prototype {
  // The names and numbers in the kernel's name, which point into its symbol or at constants: for
  // ns::norm<float, 4>, "ns", "norm", "float" and "4". Just the symbol, if that is not understood.
  std::vector<std::string_view> words;
  std::vector<ParameterType> parameters;  // one for each in the signature
};

// The name's types count only if all of it is understood, and it agrees with the metadata on the
// parameters' number and sizes. The work is linear in the lengths of both.
Prototype read_prototype(const Signature& kernel);

}  // namespace kb
