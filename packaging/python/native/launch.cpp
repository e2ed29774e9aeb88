// Python values as a kernel's arguments. They are read while the GIL is held, and then sized
// without it, because only the loaded kernel knows how wide each parameter is.
#include <cmath>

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
  return {.kind = Argument::Kind::bytes, .owner = copy, .bytes = {copy.data(), copy.size()}};
}

// The metadata does not say whether a parameter is signed, so either range will do.
bool fits(const Argument& argument, uint32_t size) {
  if (size >= sizeof argument.integer || size == 0) return size == sizeof argument.integer;
  return argument.is_negative ? ~argument.integer >> (8 * size - 1) == 0
                              : argument.integer >> (8 * size) == 0;
}

// Points `bytes` at the value. Returns why it does not suit the parameter, or else null.
const char* lay_out(Argument& argument, const kb_parameter& parameter) {
  switch (argument.kind) {
    case Argument::Kind::pointer:
      argument.bytes = {&argument.integer, sizeof argument.integer};
      return parameter.size == sizeof(void*) ? nullptr : "is a pointer";
    case Argument::Kind::integer:
      argument.bytes = {&argument.integer, parameter.size};
      if (argument.is_negative && parameter.kind == KB_PARAMETER_POINTER) return "is negative";
      return fits(argument, parameter.size) ? nullptr : "is an int that does not fit";
    case Argument::Kind::real:
      if (parameter.kind == KB_PARAMETER_POINTER) return "is a float";
      argument.bytes = {&argument.real, sizeof(double)};
      if (parameter.size != sizeof(float)) {
        return parameter.size == sizeof(double) ? nullptr : "is a float";
      }
      argument.single = static_cast<float>(argument.real);
      argument.bytes = {&argument.single, sizeof(float)};
      return std::isinf(argument.single) == std::isinf(argument.real) ? nullptr : "is too large";
    case Argument::Kind::bytes:
      break;
  }
  return nullptr;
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

uint32_t read_lds_bytes(const Kernel& kernel, nb::handle given) {
  if (given.is_none()) {
    kb_value declared{};
    const bool is_size = kb_kernel_get(kernel.get(), "dynamic_lds_bytes", &declared) == KB_OK &&
                         std::in_range<uint32_t>(declared.number);
    return is_size ? static_cast<uint32_t>(declared.number) : 0;
  }
  uint32_t bytes = 0;
  if (!nb::try_cast(given, bytes))
    throw nb::type_error("lds_bytes must be None, or an int from 0 to 2**32 - 1");
  return bytes;
}

}  // namespace

void launch(const Kernel& kernel, nb::handle grid, nb::handle block, const nb::args& arguments,
            nb::handle stream, nb::handle lds_bytes) {
  kb_launch_config config = {.dynamic_lds_bytes = read_lds_bytes(kernel, lds_bytes),
                             .stream = read_stream(stream)};
  read_extent(grid, "grid", config.grid);
  read_extent(block, "block", config.block);
  std::vector<Argument> values;
  values.reserve(arguments.size());
  for (const nb::handle value : arguments) values.push_back(read_argument(value, values.size()));

  std::vector<kb_argument> list(values.size());
  std::string misfit;
  kb_kernel* const handle = kernel.get();
  kernel.bundle().check(kernel.bundle().without_gil([&] {
    const kb_parameter* parameters = nullptr;
    size_t count = 0;
    if (const kb_status status = kb_kernel_parameters(handle, &parameters, &count)) return status;
    // A wrong count is left for kb_launch to report.
    for (size_t i = 0; i < count && count == values.size(); ++i) {
      if (const char* const why = lay_out(values[i], parameters[i])) {
        misfit = "argument " + std::to_string(i) + " " + why + ", and its parameter is " +
                 (parameters[i].kind == KB_PARAMETER_POINTER
                      ? "a pointer"
                      : std::to_string(parameters[i].size) + " bytes");
        return KB_OK;
      }
      list[i] = values[i].bytes;
    }
    return kb_launch(handle, &config, list.data(), list.size());
  }));
  if (!misfit.empty()) {
    const nb::str name = nb::repr(to_str(kb_kernel_name(handle)));
    kernel.bundle().raise(KB_INVALID_ARGUMENT,
                          "cannot launch " + std::string(name.c_str()) + ": " + misfit);
  }
}

}  // namespace native
