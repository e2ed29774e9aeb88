// Python values as a kernel's arguments. They are read while the GIL is held, and then sized
// without it, because only the loaded kernel knows how wide each parameter is.
#include <array>
#include <cmath>
#include <memory_resource>

#include "packaging/python/native/handles.h"

namespace native {
namespace {

struct Argument {
  enum class Kind { integer, real, pointer, bytes };

  Kind kind = Kind::pointer;
  bool is_negative = false;
  uint64_t integer = 0;  // little-endian, so its first bytes are the same value in a narrower type
  double real = 0;
  float single = 0;
  nb::object owner;
  kb_argument bytes{};
  kb_type scalar_type = KB_TYPE_UNKNOWN;  // of bytes that are a NumPy or ctypes number
};

nb::handle interned(const char* name) { return PyUnicode_InternFromString(name); }

uint64_t to_unsigned(nb::handle number) {
  const uint64_t value = PyLong_AsUnsignedLongLong(number.ptr());
  if (value == UINT64_MAX && PyErr_Occurred() != nullptr) throw nb::python_error();
  return value;
}

Argument read_integer(nb::handle number) {
  int overflow = 0;
  const int64_t value = PyLong_AsLongLongAndOverflow(number.ptr(), &overflow);
  if (overflow != 0) return {.kind = Argument::Kind::integer, .integer = to_unsigned(number)};
  return {Argument::Kind::integer, value < 0, static_cast<uint64_t>(value)};
}

kb_type scalar_type(nb::handle value) {
  const Buffer buffer(value, PyBUF_FULL_RO);
  const Py_buffer& view = buffer.view();
  if (view.ndim != 0 || view.format == nullptr) return KB_TYPE_UNKNOWN;
  const char* const code = view.format + std::strspn(view.format, "@=<");
  if (std::strlen(code) != 1) return KB_TYPE_UNKNOWN;
  if (std::strchr("efd", *code) != nullptr) return KB_TYPE_FLOAT;
  return std::strchr("?bBhHiIlLqQnNP", *code) != nullptr ? KB_TYPE_INTEGER : KB_TYPE_UNKNOWN;
}

Argument read_argument(nb::handle value, size_t position) {
  static const nb::handle data_ptr = interned("data_ptr");
  if (PyLong_Check(value.ptr())) return read_integer(value);
  if (PyFloat_Check(value.ptr())) {
    return {.kind = Argument::Kind::real, .real = PyFloat_AsDouble(value.ptr())};
  }
  if (value.is_none()) return {};
  if (const nb::object method = nb::getattr(value, data_ptr, nb::handle())) {
    return {.integer = to_unsigned(method())};
  }
  if (PyObject_CheckBuffer(value.ptr()) == 0) {
    nb::raise_type_error(
        "argument %zu is a %s: pass an int, a float, None, bytes, or something with data_ptr()",
        position, nb::inst_name(value).c_str());
  }
  const auto copy = nb::steal<nb::bytes>(PyBytes_FromObject(value.ptr()));
  if (!copy.is_valid()) throw nb::python_error();
  return {.kind = Argument::Kind::bytes,
          .owner = copy,
          .bytes = {copy.data(), copy.size()},
          .scalar_type = scalar_type(value)};
}

// The metadata does not say whether a parameter is signed, so either range will do.
bool fits(const Argument& argument, uint32_t size) {
  if (size >= sizeof argument.integer || size == 0) return size == sizeof argument.integer;
  return argument.is_negative ? ~argument.integer >> (8 * size - 1) == 0
                              : argument.integer >> (8 * size) == 0;
}

const char* lay_out_real(Argument& argument, uint32_t size) {
  argument.bytes = {&argument.real, sizeof(double)};
  if (size != sizeof(float)) return size == sizeof(double) ? nullptr : "is a float";
  argument.single = static_cast<float>(argument.real);
  argument.bytes = {&argument.single, sizeof(float)};
  return std::isinf(argument.single) == std::isinf(argument.real) ? nullptr : "is too large";
}

// Points `bytes` at the value. Returns why it does not suit the parameter, or else null.
const char* lay_out(Argument& argument, uint32_t size, kb_type type) {
  switch (argument.kind) {
    case Argument::Kind::pointer:
      argument.bytes = {&argument.integer, sizeof argument.integer};
      return size == sizeof(void*) && type != KB_TYPE_FLOAT ? nullptr : "is a pointer";
    case Argument::Kind::integer:
      if (type == KB_TYPE_FLOAT) {
        argument.real = argument.is_negative
                            ? static_cast<double>(static_cast<int64_t>(argument.integer))
                            : static_cast<double>(argument.integer);
        return lay_out_real(argument, size);
      }
      argument.bytes = {&argument.integer, size};
      if (argument.is_negative && type == KB_TYPE_POINTER) return "is negative";
      return fits(argument, size) ? nullptr : "is an int that does not fit";
    case Argument::Kind::real:
      if (type == KB_TYPE_POINTER || type == KB_TYPE_INTEGER) return "is a float";
      return lay_out_real(argument, size);
    case Argument::Kind::bytes:
      if (type == KB_TYPE_UNKNOWN) break;
      if (argument.scalar_type == KB_TYPE_FLOAT && type != KB_TYPE_FLOAT) return "is a float";
      if (argument.scalar_type == KB_TYPE_INTEGER && type == KB_TYPE_FLOAT) {
        return "has the bytes of an integer";
      }
      break;
  }
  return nullptr;
}

std::string describe_parameter(uint32_t size, kb_type type) {
  if (type == KB_TYPE_POINTER) return "a pointer";
  const char* const noun = type == KB_TYPE_INTEGER ? "an integer of "
                           : type == KB_TYPE_FLOAT ? "a float of "
                                                   : "";
  return noun + std::to_string(size) + " bytes";
}

void read_extent(nb::handle value, const char* name, uint32_t (&extent)[3]) {
  extent[0] = extent[1] = extent[2] = 1;
  if (nb::try_cast(value, extent[0])) return;
  const bool is_sequence = PyTuple_Check(value.ptr()) || PyList_Check(value.ptr());
  const size_t count = is_sequence ? nb::len(value) : 0;
  bool is_valid = count >= 1 && count <= 3;
  for (size_t axis = 0; is_valid && axis < count; ++axis) {
    is_valid = nb::try_cast(value[axis], extent[axis]);
  }
  if (!is_valid) nb::raise_type_error("the %s must be one to three ints below 2**32", name);
}

// To the loader, 0 means what the kernel declares.
uint32_t read_lds_bytes(nb::handle given) {
  uint32_t bytes = 0;
  if (!given.is_none() && !nb::try_cast(given, bytes))
    throw nb::type_error("lds_bytes must be None, or an int from 0 to 2**32 - 1");
  return bytes;
}

kb_launch_config read_config(nb::handle grid, nb::handle block, nb::handle stream,
                             nb::handle lds_bytes) {
  kb_launch_config config = {.dynamic_lds_bytes = read_lds_bytes(lds_bytes),
                             .stream = read_stream(stream)};
  read_extent(grid, "grid", config.grid);
  read_extent(block, "block", config.block);
  return config;
}

kb_launch_options read_options(const Kernel& kernel, bool cooperative, nb::handle cluster) {
  kb_launch_options options = {.flags = cooperative ? uint32_t{KB_LAUNCH_COOPERATIVE} : 0};
  if (cluster.is_none()) return options;
  read_extent(cluster, "cluster", options.cluster);
  // To the C API, all zeros would mean no cluster.
  if (options.cluster[0] == 0)
    kernel.bundle().raise(KB_INVALID_ARGUMENT, "a cluster has a size of 0");
  return options;
}

void launch(const Kernel& kernel, nb::handle grid, nb::handle block, const nb::args& arguments,
            nb::handle stream, nb::handle lds_bytes, bool cooperative, nb::handle cluster) {
  const kb_launch_config config = read_config(grid, block, stream, lds_bytes);
  const kb_launch_options options = read_options(kernel, cooperative, cluster);
  std::array<std::byte, 2048> storage;  // enough for most kernels, and quicker than the heap
  std::pmr::monotonic_buffer_resource memory(storage.data(), storage.size());
  std::pmr::vector<Argument> values(&memory);
  values.reserve(arguments.size());
  for (const nb::handle value : arguments) values.push_back(read_argument(value, values.size()));

  std::pmr::vector<kb_argument> list(values.size(), &memory);
  std::string misfit;
  const bool is_plain = !cooperative && cluster.is_none();
  kb_kernel* const handle = kernel.get();
  kernel.bundle().check(kernel.bundle().without_gil([&] {
    const kb_parameter* parameters = nullptr;
    const kb_type* types = nullptr;
    size_t count = 0;
    const kb_status status = kb_kernel_signature(handle, &parameters, &types, &count);
    if (status != KB_OK) return status;
    // A wrong count is left for kb_launch to report.
    for (size_t i = 0; i < count && count == values.size(); ++i) {
      if (const char* const why = lay_out(values[i], parameters[i].size, types[i])) {
        misfit = "argument " + std::to_string(i) + " " + why + ", and its parameter is " +
                 describe_parameter(parameters[i].size, types[i]);
        return KB_OK;
      }
      list[i] = values[i].bytes;
    }
    return kb_launch_ex(handle, &config, is_plain ? nullptr : &options, list.data(), list.size());
  }));
  if (!misfit.empty()) {
    const nb::str name = nb::repr(to_str(kb_kernel_name(handle)));
    kernel.bundle().raise(KB_INVALID_ARGUMENT,
                          "cannot launch " + std::string(name.c_str()) + ": " + misfit);
  }
}

void launch_packed(const Kernel& kernel, nb::handle grid, nb::handle block, nb::handle buffer,
                   nb::handle stream, nb::handle lds_bytes, bool cooperative, nb::handle cluster) {
  const kb_launch_config config = read_config(grid, block, stream, lds_bytes);
  const kb_launch_options options = read_options(kernel, cooperative, cluster);
  const Buffer bytes(buffer);
  kernel.bundle().check(kernel.bundle().without_gil([&, handle = kernel.get()] {
    return kb_launch_packed_ex(handle, &config, &options, bytes.data(), bytes.size());
  }));
}

}  // namespace

void* read_stream(nb::handle stream) {
  static const nb::handle cuda_stream = interned("cuda_stream");  // PyTorch's name, on ROCm too
  if (stream.is_none()) return nullptr;
  const nb::object number =
      PyLong_Check(stream.ptr()) ? nb::borrow(stream) : nb::getattr(stream, cuda_stream, stream);
  if (!PyLong_Check(number.ptr())) {
    throw nb::type_error("the stream must be an int, None, or something with cuda_stream");
  }
  void* const address = PyLong_AsVoidPtr(number.ptr());
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  return address;
}

void define_launches(nb::class_<Kernel>& kernel) {
  using namespace nb::literals;
  kernel
      .def("launch", launch, "grid"_a, "block"_a, "arguments"_a, "stream"_a = nb::none(),
           "lds_bytes"_a = nb::none(), "cooperative"_a = false, "cluster"_a = nb::none())
      .def("launch_packed", launch_packed, "grid"_a, "block"_a, "buffer"_a, nb::kw_only(),
           "stream"_a = nb::none(), "lds_bytes"_a = nb::none(), "cooperative"_a = false,
           "cluster"_a = nb::none());
}

}  // namespace native
