// A thunk stands in a file's table of imports in place of a function. It shows each call to
// `intercept`, and then jumps to the function with the stack as it found it. So one piece of code
// serves every signature, and the function sees its true caller.
#pragma once

#include <array>
#include <memory>

#include "shim/note/hooks.h"
#include "shim/runtime/loaded_file.h"

namespace shim {

// The longest list is that of __cudaRegisterFunction. No hooked function takes a float.
using Arguments = std::array<Word, 10>;

// As it lies on the stack.
struct Call {
  std::array<Word, 6> registers;
  Word result;
  Word return_address;
  std::array<Word, 4> stack;

  Arguments arguments() const;
};

Word call_function(Word function, const Arguments& arguments);

struct Thunk {
  Hook hook;
  Word function = 0;

  Word address() const;
};

// There is one for each hook and function, for as long as any file holds it.
std::shared_ptr<const Thunk> thunk_for(Hook hook, Word function);

enum class Next { call_function, return_result };

// Defined by the user of the thunks. It may change the call's registers.
Next intercept(const Thunk& thunk, Call& call) noexcept;

}  // namespace shim
