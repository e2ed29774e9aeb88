// Device globals, and copies to and from them.
#include "packaging/python/native/handles.h"

namespace native {
namespace {

size_t read_size(nb::handle value, const char* name) {
  size_t size = 0;
  if (!nb::try_cast(value, size)) nb::raise_type_error("the %s must be an int, 0 or more", name);
  return size;
}

kb_global get_global(const Kernel& kernel, const nb::str& name) {
  kb_global global{};
  kernel.bundle().check(kernel.bundle().without_gil([&, handle = kernel.get(), text = c_str(name)] {
    return kb_kernel_global(handle, text, &global);
  }));
  return global;
}

template <typename Owner, auto Set>
void set_global(const Owner& owner, const nb::str& name, nb::handle data, nb::handle offset,
                nb::handle stream) {
  const Buffer bytes(data);
  const size_t start = read_size(offset, "offset");
  void* const queue = read_stream(stream);
  owner.bundle().check(owner.bundle().without_gil([&, handle = owner.get(), text = c_str(name)] {
    return Set(handle, text, start, bytes.data(), bytes.size(), queue);
  }));
}

nb::bytes read_global(const Kernel& kernel, const nb::str& name, nb::handle offset, nb::handle size,
                      nb::handle stream) {
  const size_t start = read_size(offset, "offset");
  const size_t whole = get_global(kernel, name).size;
  const size_t count = size.is_none() ? whole - std::min(start, whole) : read_size(size, "size");
  void* const queue = read_stream(stream);
  // A count beyond the global is refused before the buffer is touched.
  std::string bytes(std::min(count, whole), '\0');
  kernel.bundle().check(kernel.bundle().without_gil([&, handle = kernel.get(), text = c_str(name)] {
    return kb_read_global(handle, text, start, bytes.data(), count, queue);
  }));
  return nb::bytes(bytes.data(), bytes.size());
}

}  // namespace

void define_globals(const nb::module_& module, nb::class_<Kernel>& kernel, nb::class_<Op>& op) {
  using namespace nb::literals;
  const auto address = [](const kb_global& global) {
    return reinterpret_cast<uintptr_t>(global.address);
  };
  nb::class_<kb_global>(module, "Global")
      .def_prop_ro("address", address)
      .def_ro("size", &kb_global::size)
      .def("data_ptr", address);
  kernel.def("get_global", get_global, "name"_a)
      .def("set_global", set_global<Kernel, kb_set_global>, "name"_a, "data"_a, nb::kw_only(),
           "offset"_a = 0, "stream"_a = nb::none())
      .def("read_global", read_global, "name"_a, nb::kw_only(), "offset"_a = 0,
           "size"_a = nb::none(), "stream"_a = nb::none());
  op.def("set_global", set_global<Op, kb_op_set_global>, "name"_a, "data"_a, nb::kw_only(),
         "offset"_a = 0, "stream"_a = nb::none());
}

}  // namespace native
