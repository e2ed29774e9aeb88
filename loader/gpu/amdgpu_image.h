// The little that the loader reads of a code object, which it must do without LLVM.
#pragma once

#include <functional>
#include <vector>

#include "loader/gpu/message_pack.h"
#include "loader/gpu/signature.h"
#include "support/mapped_file.h"

namespace kb {

// The kernels in the object's metadata. Throws if a section or segment lies outside `image`: HIP is
// given no length, and follows those offsets unchecked.
std::vector<Signature> read_amdgpu_kernels(Bytes image);

// The same, with a reader of your own, which must take one kernel's map each time it is called.
void for_each_amdgpu_kernel(Bytes image, const std::function<void(MessagePack&)>& read);

unsigned amdgpu_code_object_version(Bytes image);

}  // namespace kb
