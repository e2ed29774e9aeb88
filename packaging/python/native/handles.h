// The loader's handles as Python holds them. The GIL guards every member here.
#pragma once

#include <cstring>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <kbundle/kbundle.h>
#include <nanobind/nanobind.h>

// See gil.c.
extern "C" void kbundle_retake_gil(PyThreadState* thread);
extern "C" PyGILState_STATE kbundle_ensure_gil();
extern "C" void kbundle_call_and_report(PyObject* callback, PyObject* argument);

namespace native {

namespace nb = nanobind;

class ReleasedGil {
 public:
  ReleasedGil() = default;
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
  ~ReleasedGil() { kbundle_retake_gil(thread_); }

 private:
  PyThreadState* thread_ = PyEval_SaveThread();
};

class HeldGil {
 public:
  HeldGil() = default;
  HeldGil(const HeldGil&) = delete;
  HeldGil& operator=(const HeldGil&) = delete;
  ~HeldGil() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_ = kbundle_ensure_gil();
};

// Text from a bundle or a path need not be UTF-8.
inline nb::str to_str(std::string_view text) {
  const auto size = static_cast<Py_ssize_t>(text.size());
  PyObject* const decoded =
      PyUnicode_DecodeUTF8(std::to_address(text.begin()), size, "surrogateescape");
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(decoded);
}

inline const char* c_str(nb::handle text) {
  Py_ssize_t size = 0;
  const char* const bytes = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
  if (bytes == nullptr) throw nb::python_error();
  if (std::strlen(bytes) != static_cast<size_t>(size)) throw nb::value_error("embedded NUL");
  return bytes;
}

// Raises the exception that make_error(status, message) returns.
[[noreturn]] inline void raise_made(nb::handle make_error, kb_status status,
                                    std::string_view message) {
  const nb::object error = make_error(static_cast<int>(status), to_str(message));
  PyErr_SetObject(error.type().ptr(), error.ptr());
  throw nb::python_error();
}

class Bundle {
 public:
  Bundle(const nb::list& paths, nb::object make_error) : make_error_(std::move(make_error)) {
    std::vector<const char*> names;
    for (const nb::handle path : paths) names.push_back(nb::cast<nb::bytes>(path).c_str());
    check(without_gil([&] { return kb_open_layers(names.data(), names.size(), &handle_); }));
  }

  Bundle(const nb::bytes& contents, nb::object make_error)
      : contents_(contents), make_error_(std::move(make_error)) {
    check(kb_open_memory(contents.data(), contents.size(), &handle_));
  }

  Bundle(const Bundle&) = delete;
  Bundle& operator=(const Bundle&) = delete;

  // The collector cannot know whether a kernel is still running or a graph still needs it, so only
  // close() unloads modules.
  ~Bundle() {
    uint64_t modules = 0;
    if (handle_ != nullptr) kb_get_counter(handle_, KB_COUNT_MODULES_LOADED, &modules);
    if (modules == 0) kb_close(handle_);
  }

  kb_bundle* get() const {
    if (handle_ == nullptr) throw nb::value_error("the bundle is closed");
    return handle_;
  }

  [[noreturn]] void raise(kb_status status, std::string_view message) const {
    raise_made(make_error_, status, message);
  }

  void check(kb_status status) const {
    if (status != KB_OK) raise(status, kb_last_error());
  }

  // Lets other threads run during `call`, though not close the bundle.
  template <typename Call>
  kb_status without_gil(Call call) {
    const Busy busy(*this);
    const ReleasedGil released;
    return call();
  }

  void close() {
    if (calls_in_progress_ != 0) raise(KB_INVALID_ARGUMENT, "the bundle is in use by another call");
    kb_bundle* const handle = std::exchange(handle_, nullptr);
    const ReleasedGil released;
    kb_close(handle);
  }

  void set_log(nb::object callback) {
    check(kb_set_log(get(), callback.is_none() ? nullptr : log, this));
    log_ = std::move(callback);
  }

 private:
  struct Busy {
    explicit Busy(Bundle& bundle) : calls(++bundle.calls_in_progress_) {}
    ~Busy() { --calls; }
    size_t& calls;
  };

  static void log(void* context, const char* message) {
    const HeldGil held;
    Bundle& bundle = *static_cast<Bundle*>(context);
    const Busy busy(bundle);
    const nb::object callback = bundle.log_;
    if (!callback.is_none()) kbundle_call_and_report(callback.ptr(), to_str(message).ptr());
  }

  kb_bundle* handle_ = nullptr;
  size_t calls_in_progress_ = 0;
  nb::object contents_;
  nb::object make_error_;
  nb::object log_;
};

// Something of a bundle's, which keeps the bundle alive.
template <typename T>
class Owned {
 public:
  Owned(nb::object bundle, T value) : bundle_(std::move(bundle)), value_(value) {}

  Bundle& bundle() const { return *nb::inst_ptr<Bundle>(bundle_); }

  const T& get() const {
    bundle().get();
    return value_;
  }

  template <typename Other>
  Owned<Other> sibling(Other value) const {
    return {bundle_, value};
  }

 private:
  nb::object bundle_;
  T value_;
};

using Row = Owned<kb_row>;
using Kernel = Owned<kb_kernel*>;

struct Op : Owned<kb_op*> {
  using Owned::Owned;
  bool has_run = false;
};

// The bytes of a bytes-like object, which cannot be resized or freed meanwhile.
class Buffer {
 public:
  explicit Buffer(nb::handle object, int flags = PyBUF_SIMPLE) {
    if (PyObject_GetBuffer(object.ptr(), &view_, flags) != 0) throw nb::python_error();
  }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() { PyBuffer_Release(&view_); }

  const Py_buffer& view() const { return view_; }
  const void* data() const { return view_.buf; }
  size_t size() const { return static_cast<size_t>(view_.len); }

 private:
  Py_buffer view_{};
};

void* read_stream(nb::handle stream);

// Each adds its methods to classes that exist.
void define_launches(nb::class_<Kernel>& kernel);
void define_globals(const nb::module_& module, nb::class_<Kernel>& kernel, nb::class_<Op>& op);

}  // namespace native
