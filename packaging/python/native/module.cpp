// The C API as Python classes. kbundle/_native.pyi documents them.
#include <array>
#include <span>

#include "packaging/python/native/handles.h"

namespace native {
namespace {

using namespace nb::literals;

nb::object to_python(const kb_value& value) {
  if (value.text != nullptr) return to_str(value.text);
  return nb::int_(value.number);
}

const char* optional_c_str(nb::handle text) { return text.is_none() ? nullptr : c_str(text); }

// Calls fill(buffer, capacity, &size) until the buffer is large enough.
template <typename Buffer, typename Fill>
kb_status fill_buffer(Buffer& bytes, Fill fill) {
  size_t size = 0;
  kb_status status = KB_OK;
  while ((status = fill(bytes.data(), bytes.size(), &size)) == KB_BUFFER_TOO_SMALL) {
    bytes.resize(size);
  }
  bytes.resize(size);
  return status;
}

nb::str without_nul(std::string_view text) { return to_str(text.substr(0, text.size() - 1)); }

template <typename Fill>
std::string filled(Bundle& bundle, Fill fill) {
  std::string bytes;
  bundle.check(bundle.without_gil([&] { return fill_buffer(bytes, fill); }));
  return bytes;
}

template <typename Fill>
nb::str filled_text(Bundle& bundle, Fill fill) {
  return without_nul(filled(bundle, fill));
}

// False for the status that ends a walk by position.
bool exists(const Bundle& bundle, kb_status status) {
  if (status != KB_NOT_FOUND) bundle.check(status);
  return status == KB_OK;
}

template <typename Owner>
nb::dict named_values(const Bundle& bundle, const Owner* owner,
                      kb_status (*at)(const Owner*, size_t, const char**, kb_value*)) {
  nb::dict values;
  const char* name = nullptr;
  kb_value value{};
  for (size_t i = 0; exists(bundle, at(owner, i, &name, &value)); ++i) {
    values[to_str(name)] = to_python(value);
  }
  return values;
}

template <typename Owner>
nb::object named_value(const Bundle& bundle, const Owner* owner, const nb::str& name,
                       kb_status (*get)(const Owner*, const char*, kb_value*)) {
  kb_value value{};
  if (!exists(bundle, get(owner, c_str(name), &value))) throw nb::key_error(name.c_str());
  return to_python(value);
}

// The values of a lookup.
class Key {
 public:
  Key(const Op& op, std::span<PyObject* const> values) : size_(values.size()) {
    if (size_ > values_.size()) throw nb::type_error("no op has that many key columns");
    for (size_t i = 0; i < size_; ++i) values_[i] = read(op, i, values[i]);
  }

  const kb_value* data() const { return values_.data(); }
  size_t size() const { return size_; }

 private:
  static bool is_text(const Op& op, size_t column) {
    const char* name = nullptr;
    kb_key_type type = KB_KEY_INTEGER;
    return kb_op_key(op.get(), column, &name, &type) == KB_OK && type == KB_KEY_TEXT;
  }

  kb_value read(const Op& op, size_t column, PyObject* value) {
    // A pybind11 enum is also an index.
    if (PyLong_CheckExact(value) || (PyIndex_Check(value) != 0 && !is_text(op, column))) {
      const int64_t number = PyLong_AsLongLong(value);
      if (number == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
      return {nullptr, number};
    }
    if (PyUnicode_Check(value)) return {c_str(value), 0};
    // Tables spell a torch.dtype or an enum as str() does.
    return {c_str(texts_.emplace_back(nb::handle(value))), 0};
  }

  std::array<kb_value, 32> values_;
  size_t size_;
  std::vector<nb::str> texts_;
};

nb::object lookup(Op& op, const Key& key) {
  kb_op* const handle = op.get();
  kb_row row;
  const auto find = [&] { return kb_lookup(handle, key.data(), key.size(), &row); };
  // The first lookup may have to start the GPU runtime. Later ones cost less than the GIL does.
  const kb_status status = op.has_run ? find() : op.bundle().without_gil(find);
  const bool is_found = exists(op.bundle(), status);
  op.has_run = true;
  return is_found ? nb::cast(op.sibling(row)) : nb::none();
}

nb::object explain(Op& op, const Key& key) {
  return filled_text(op.bundle(), [&, handle = op.get()](auto... buffer) {
    return kb_explain(handle, key.data(), key.size(), buffer...);
  });
}

// A plain CPython method, since nanobind's *args would build a tuple on every call.
template <nb::object (*Method)(Op&, const Key&)>
PyObject* with_key(PyObject* self, PyObject* const* values, Py_ssize_t count) noexcept {
  try {
    if (!nb::inst_ready(self)) throw nb::type_error("an Op comes from Bundle.op()");
    Op& op = *nb::inst_ptr<Op>(self);
    return Method(op, Key(op, std::span(values, count))).release().ptr();
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const nb::builtin_exception& error) {
    const bool is_type_error = error.type() == nb::exception_type::type_error;
    PyErr_SetString(is_type_error ? PyExc_TypeError : PyExc_ValueError, error.what());
  } catch (const std::exception&) {
    PyErr_NoMemory();
  }
  return nullptr;
}

template <nb::object (*Method)(Op&, const Key&)>
PyMethodDef key_method(const char* name) {
  const auto untyped = reinterpret_cast<void (*)()>(with_key<Method>);
  return {name, reinterpret_cast<PyCFunction>(untyped), METH_FASTCALL, nullptr};
}

template <typename Fill>
nb::object filled_lines(Bundle& bundle, const Fill& fill) {
  nb::object lines = filled_text(bundle, fill).attr("split")("\n");
  lines.attr("pop")();
  return lines;
}

auto listing(kb_listing what) {
  return [what](Bundle& bundle) {
    return filled_lines(
        bundle, [&, handle = bundle.get()](auto... out) { return kb_list(handle, what, out...); });
  };
}

nb::dict counters(const Bundle& bundle) {
  nb::dict values;
  for (const auto& [name, counter] : {std::pair{"misses", KB_COUNT_MISSES},
                                      {"modules_loaded", KB_COUNT_MODULES_LOADED},
                                      {"frames_decoded", KB_COUNT_FRAMES_DECODED},
                                      {"cache_bytes", KB_COUNT_CACHE_BYTES}}) {
    uint64_t value = 0;
    bundle.check(kb_get_counter(bundle.get(), counter, &value));
    values[name] = value;
  }
  return values;
}

Op prepare(nb::pointer_and_handle<Bundle> self, const nb::str& name, nb::handle target, bool borrow,
           bool record_misses) {
  const uint32_t flags = (borrow ? KB_BORROW_NEAREST : 0) | (record_misses ? KB_RECORD_MISSES : 0);
  kb_op* op = nullptr;
  self.p->check(kb_prepare(self.p->get(), c_str(name), optional_c_str(target), flags, &op));
  return {nb::borrow(self.h), op};
}

Kernel get_kernel(nb::pointer_and_handle<Bundle> self, const nb::str& object, nb::handle symbol) {
  kb_kernel* kernel = nullptr;
  self.p->check(kb_bundle_kernel(self.p->get(), c_str(object), optional_c_str(symbol), &kernel));
  return {nb::borrow(self.h), kernel};
}

template <decltype(kb_read_object) Read>
nb::bytes read_bytes(Bundle& bundle, const nb::str& name, nb::handle target) {
  const std::string bytes =
      filled(bundle, [handle = bundle.get(), gpu = optional_c_str(target), file = c_str(name)](
                         auto... buffer) { return Read(handle, gpu, file, buffer...); });
  return nb::bytes(bytes.data(), bytes.size());
}

nb::list rows(Op& op) {
  std::vector<kb_row> found;
  op.bundle().check(op.bundle().without_gil([&, handle = op.get()] {
    return fill_buffer(found, [&](auto... buffer) { return kb_op_rows(handle, buffer...); });
  }));
  nb::list rows;
  for (const kb_row& row : found) rows.append(op.sibling(row));
  return rows;
}

nb::object symbols(Bundle& bundle, const nb::str& name, nb::handle target) {
  return filled_lines(
      bundle, [handle = bundle.get(), gpu = optional_c_str(target), object = c_str(name)](
                  auto... buffer) { return kb_object_symbols(handle, gpu, object, buffer...); });
}

// Calls a slow function of the C API that takes only a handle.
template <typename Handle>
void run(Bundle& bundle, kb_status (*function)(Handle*), Handle* handle) {
  bundle.check(bundle.without_gil([&] { return function(handle); }));
}

void define_bundle(const nb::module_& module) {
  nb::class_<Bundle>(module, "Bundle")
      .def(nb::init<const nb::list&, nb::object>())
      .def(nb::init<const nb::bytes&, nb::object>())
      .def_prop_ro("targets", listing(KB_LIST_TARGETS))
      .def_prop_ro("ops", listing(KB_LIST_OPS))
      .def_prop_ro("objects", listing(KB_LIST_OBJECTS))
      .def_prop_ro("members", listing(KB_LIST_MEMBERS))
      .def_prop_ro("projects", listing(KB_LIST_PROJECTS))
      .def_prop_ro("counters", counters)
      .def("op", prepare, "name"_a, nb::kw_only(), "target"_a = nb::none(), "borrow"_a = false,
           "record_misses"_a = false)
      .def("kernel", get_kernel, "object"_a, "symbol"_a = nb::none())
      .def("read_object", read_bytes<kb_read_object>, "name"_a, nb::kw_only(),
           "target"_a = nb::none())
      .def("read_member", read_bytes<kb_read_member>, "name"_a, nb::kw_only(),
           "target"_a = nb::none())
      .def("symbols", symbols, "object"_a, nb::kw_only(), "target"_a = nb::none())
      .def("verify", [](Bundle& bundle) { run(bundle, kb_verify, bundle.get()); })
      .def("set_cache_budget",
           [](Bundle& bundle, size_t size) {
             bundle.check(kb_set_cache_budget(bundle.get(), size));
           })
      .def("set_log", &Bundle::set_log, nb::arg().none())
      .def("close", &Bundle::close)
      .def("__enter__", [](nb::object self) { return self; })
      .def("__exit__", [](Bundle& bundle, const nb::args& /*exception*/) { bundle.close(); });
}

nb::class_<Op> define_op(const nb::module_& module) {
  static std::array methods = {key_method<lookup>("lookup"), key_method<explain>("explain"),
                               PyMethodDef{}};
  static const std::array slots = {PyType_Slot{Py_tp_methods, methods.data()}, PyType_Slot{}};
  return nb::class_<Op>(module, "Op", nb::type_slots(slots.data()))
      .def_prop_ro(
          "key",
          [](const Op& op) {
            nb::list names;
            const char* name = nullptr;
            while (exists(op.bundle(), kb_op_key(op.get(), names.size(), &name, nullptr))) {
              names.append(to_str(name));
            }
            return names;
          })
      .def("rows", rows)
      .def("preload", [](const Op& op) { run(op.bundle(), kb_preload, op.get()); })
      .def("miss_counts",
           [](const Op& op) {
             return filled_text(op.bundle(), [handle = op.get()](auto... buffer) {
               return kb_op_miss_counts(handle, buffer...);
             });
           })
      .def("misses", [](const Op& op) {
        return filled_text(op.bundle(), [handle = op.get()](auto... buffer) {
          return kb_op_misses(handle, buffer...);
        });
      });
}

void define_row(const nb::module_& module) {
  static constexpr std::array matches = {"none", "exact", "rounded", "borrowed", "default"};
  nb::class_<Row>(module, "Row", nb::pooled())
      .def_prop_ro("match", [](const Row& row) { return matches.at(row.get().match); })
      .def_prop_ro("cu_count", [](const Row& row) { return row.get().cu_count; })
      .def_prop_ro(
          "cells",
          [](const Row& row) { return named_values(row.bundle(), &row.get(), kb_row_cell); })
      .def("__getitem__",
           [](const Row& row, const nb::str& column) {
             return named_value(row.bundle(), &row.get(), column, kb_row_get);
           })
      .def("__contains__",
           [](const Row& row, const nb::str& column) {
             kb_value value{};
             return exists(row.bundle(), kb_row_get(&row.get(), c_str(column), &value));
           })
      .def_prop_ro("kernel",
                   [](const Row& row) {
                     kb_kernel* kernel = nullptr;
                     row.bundle().check(kb_row_kernel(&row.get(), 0, &kernel));
                     return row.sibling(kernel);
                   })
      .def_prop_ro("kernels", [](const Row& row) {
        nb::list kernels;
        kb_kernel* kernel = nullptr;
        while (exists(row.bundle(), kb_row_kernel(&row.get(), kernels.size(), &kernel))) {
          kernels.append(row.sibling(kernel));
        }
        return kernels;
      });
}

uintptr_t load(const Kernel& kernel) {
  void* function = nullptr;
  const auto call = [&, handle = kernel.get()] { return kb_kernel_load(handle, &function); };
  kernel.bundle().check(kernel.bundle().without_gil(call));
  return reinterpret_cast<uintptr_t>(function);
}

nb::list objects(const Kernel& kernel) {
  nb::list names;
  const char* name = nullptr;
  while (exists(kernel.bundle(), kb_kernel_objects(kernel.get(), names.size(), &name))) {
    names.append(to_str(name));
  }
  return names;
}

nb::class_<Kernel> define_kernel(const nb::module_& module) {
  return nb::class_<Kernel>(module, "Kernel", nb::pooled())
      .def_prop_ro("name",
                   [](const Kernel& kernel) { return to_str(kb_kernel_name(kernel.get())); })
      .def_prop_ro("object",
                   [](const Kernel& kernel) {
                     const char* const name = kb_kernel_object(kernel.get());
                     return name != nullptr ? nb::object(to_str(name)) : nb::none();
                   })
      .def_prop_ro("objects", objects)
      .def_prop_ro("settings",
                   [](const Kernel& kernel) {
                     return named_values(kernel.bundle(), kernel.get(), kb_kernel_setting);
                   })
      .def("__getitem__",
           [](const Kernel& kernel, const nb::str& setting) {
             return named_value(kernel.bundle(), kernel.get(), setting, kb_kernel_get);
           })
      .def("__contains__",
           [](const Kernel& kernel, const nb::str& setting) {
             kb_value value{};
             return exists(kernel.bundle(), kb_kernel_get(kernel.get(), c_str(setting), &value));
           })
      .def("load", load);
}

nb::str active_target(nb::handle make_error) {
  std::string target;
  kb_status status = KB_OK;
  {
    const ReleasedGil released;
    status = fill_buffer(target, kb_active_target);
  }
  if (status != KB_OK) raise_made(make_error, status, kb_last_error());
  return without_nul(target);
}

}  // namespace
}  // namespace native

NB_MODULE(_native, module) {
  // A server keeps its bundles to the end, which is no leak to tell its users of.
  nanobind::set_leak_warnings(false);
  module.attr("version") = kb_version();
  module.def("active_target", native::active_target);
  auto kernel = native::define_kernel(module);
  native::define_row(module);
  auto op = native::define_op(module);
  native::define_launches(kernel);
  native::define_globals(module, kernel, op);
  native::define_bundle(module);
}
