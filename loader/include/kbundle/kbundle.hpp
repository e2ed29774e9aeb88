// A thin C++17 wrapper over kbundle.h, which states every contract. Failures become exceptions.
//
//   kbundle::Bundle bundle("demo.kbundle");
//   kbundle::Op gemm = bundle.op("gemm");
//   if (auto row = gemm.lookup({m, n, k})) row->kernel().launch(config, a, b, c, m, n, k);
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

#include <kbundle/kbundle.h>

namespace kbundle {

class Error : public std::runtime_error {
 public:
  explicit Error(kb_status status) : std::runtime_error(kb_last_error()), status_(status) {}
  Error(kb_status status, const std::string& message)
      : std::runtime_error(message), status_(status) {}
  kb_status status() const { return status_; }

 private:
  kb_status status_;
};

inline void check(kb_status status) {
  if (status != KB_OK) throw Error(status);
}

namespace detail {

// Calls fill(buffer, capacity, &size) until the buffer is large enough.
template <typename Fill>
std::string filled(Fill fill) {
  std::string bytes;
  size_t size = 0;
  kb_status status = KB_OK;
  while ((status = fill(bytes.data(), bytes.size(), &size)) == KB_BUFFER_TOO_SMALL)
    bytes.resize(size);
  check(status);
  bytes.resize(size);
  return bytes;
}

template <typename Fill>
std::string filled_text(Fill fill) {
  std::string text = filled(fill);
  text.pop_back();
  return text;
}

template <typename... Arguments>
std::array<kb_argument, sizeof...(Arguments)> list_of(const Arguments&... arguments) {
  static_assert(((std::is_trivially_copyable_v<Arguments> && !std::is_array_v<Arguments>) && ...),
                "arguments are copied byte by byte, so pass pointers, numbers and plain structs");
  return {kb_argument{&arguments, sizeof(Arguments)}...};
}

// Takes any integer, where braces would refuse an int as narrowing.
struct Count {
  template <typename Integer, std::enable_if_t<std::is_integral_v<Integer>, int> = 0>
  Count(Integer number) : value(static_cast<uint32_t>(number)) {
    if (static_cast<uint64_t>(number) == value) return;
    throw Error(KB_INVALID_ARGUMENT, std::to_string(number) + " is out of range for a launch");
  }

  uint32_t value;
};

}  // namespace detail

// One to three integers, or a dim3.
struct Extent {
  template <typename Integer, std::enable_if_t<std::is_integral_v<Integer>, int> = 0>
  Extent(Integer width) : Extent(width, 1) {}
  Extent(detail::Count width, detail::Count height, detail::Count depth = 1)
      : x(width.value), y(height.value), z(depth.value) {}
  template <typename Dim3, typename = decltype(Dim3::z)>
  Extent(const Dim3& sizes) : Extent(sizes.x, sizes.y, sizes.z) {}

  uint32_t x, y, z;
};

// What stands between <<< and >>>, in that order: {grid, block, lds_bytes, stream}.
struct Launch {
  Launch(Extent grid, Extent block, detail::Count lds_bytes = 0, void* stream = nullptr)
      : config{{grid.x, grid.y, grid.z}, {block.x, block.y, block.z}, lds_bytes.value, 0, stream} {}

  [[nodiscard]] Launch cooperative() const {
    Launch launch = *this;
    launch.options.flags |= KB_LAUNCH_COOPERATIVE;
    return launch;
  }

  [[nodiscard]] Launch cluster(Extent blocks) const {
    if (blocks.x == 0) throw Error(KB_INVALID_ARGUMENT, "a cluster has a size of 0");
    Launch launch = *this;
    launch.options = {options.flags, {blocks.x, blocks.y, blocks.z}, nullptr, {}};
    return launch;
  }

  kb_launch_config config;
  kb_launch_options options{};
};

// Any one argument of a launch. It refers to the value, so make it only in the call.
struct Argument : kb_argument {
  template <typename T, std::enable_if_t<!std::is_base_of_v<Argument, T>, int> = 0>
  Argument(const T& value) : kb_argument(detail::list_of(value)[0]) {
    if (std::is_pointer_v<T>) type = KB_TYPE_POINTER;
    if (std::is_integral_v<T>) type = KB_TYPE_INTEGER;
    if (std::is_same_v<T, float> || std::is_same_v<T, double>) type = KB_TYPE_FLOAT;
  }
  // The bytes of a nullptr_t need not be zeros.
  Argument(std::nullptr_t) : Argument(null) {}

  static constexpr const void* null = nullptr;
  kb_type type = KB_TYPE_UNKNOWN;
};

// A number or a text. It does not own the text.
struct Value : kb_value {
  Value() : kb_value{} {}
  Value(const char* value) : kb_value{value, 0} {}
  Value(const std::string& value) : kb_value{value.c_str(), 0} {}
  template <typename Integer, std::enable_if_t<std::is_integral_v<Integer>, int> = 0>
  Value(Integer value) : kb_value{nullptr, static_cast<int64_t>(value)} {}

  std::string str() const { return text != nullptr ? text : std::to_string(number); }
};
static_assert(sizeof(Value) == sizeof(kb_value));

class Kernel {
 public:
  explicit Kernel(kb_kernel* handle) : handle_(handle) {}

  kb_kernel* handle() const { return handle_; }
  const char* name() const { return kb_kernel_name(handle_); }
  const char* object() const { return kb_kernel_object(handle_); }  // null if it is external

  std::vector<const char*> objects() const {
    std::vector<const char*> names;
    for (const char* name = nullptr; kb_kernel_objects(handle_, names.size(), &name) == KB_OK;) {
      names.push_back(name);
    }
    return names;
  }

  Value setting(const char* name) const {
    Value value;
    check(kb_kernel_get(handle_, name, &value));
    return value;
  }

  // Returns the runtime's handle for the active device.
  void* load() const {
    void* function = nullptr;
    check(kb_kernel_load(handle_, &function));
    return function;
  }

  template <typename... Arguments>
  void launch(const kb_launch_config& config, const Arguments&... arguments) const {
    const auto list = detail::list_of(arguments...);
    check(kb_launch(handle_, &config, list.data(), list.size()));
  }

  // It also refuses a float for a parameter that is known to be none, and the reverse.
  template <typename... Arguments>
  void launch_with(const Launch& how, const Arguments&... arguments) const {
    const std::array<kb_argument, sizeof...(Arguments)> list = {Argument(arguments)...};
    const std::array<kb_type, sizeof...(Arguments)> types = {Argument(arguments).type...};
    kb_launch_options options = how.options;
    options.types = types.data();
    check(kb_launch_ex(handle_, &how.config, &options, list.data(), list.size()));
  }

  void launch_packed(const Launch& how, const void* arguments, size_t size) const {
    check(kb_launch_packed_ex(handle_, &how.config, &how.options, arguments, size));
  }

  kb_global get_global(const char* name) const {
    kb_global global{};
    check(kb_kernel_global(handle_, name, &global));
    return global;
  }

  void set_global(const char* name, const void* data, size_t size, size_t offset = 0,
                  void* stream = nullptr) const {
    check(kb_set_global(handle_, name, offset, data, size, stream));
  }

  void read_global(const char* name, void* buffer, size_t size, size_t offset = 0,
                   void* stream = nullptr) const {
    check(kb_read_global(handle_, name, offset, buffer, size, stream));
  }

 private:
  kb_kernel* handle_;
};

struct Row : kb_row {
  Value operator[](const char* column) const {
    Value value;
    check(kb_row_get(this, column, &value));
    return value;
  }

  Kernel kernel(size_t index = 0) const {
    kb_kernel* kernel = nullptr;
    check(kb_row_kernel(this, index, &kernel));
    return Kernel(kernel);
  }
};

class Op {
 public:
  explicit Op(kb_op* handle) : handle_(handle) {}

  kb_op* handle() const { return handle_; }
  void preload() const { check(kb_preload(handle_)); }

  void set_global(const char* name, const void* data, size_t size, size_t offset = 0,
                  void* stream = nullptr) const {
    check(kb_op_set_global(handle_, name, offset, data, size, stream));
  }

  // Nothing on a miss.
  std::optional<Row> lookup(std::initializer_list<Value> key) const {
    Row row;
    const kb_status status = kb_lookup(handle_, key.begin(), key.size(), &row);
    if (status == KB_NOT_FOUND) return std::nullopt;
    check(status);
    return row;
  }

  std::vector<Row> rows() const {
    size_t count = 0;
    const kb_status status = kb_op_rows(handle_, nullptr, 0, &count);
    if (status != KB_BUFFER_TOO_SMALL) check(status);
    std::vector<kb_row> found(count);
    check(kb_op_rows(handle_, found.data(), found.size(), &count));
    std::vector<Row> rows;
    rows.reserve(count);
    for (const kb_row& row : found) rows.push_back({row});
    return rows;
  }

  std::string explain(std::initializer_list<Value> key) const {
    return detail::filled_text(
        [&](auto... buffer) { return kb_explain(handle_, key.begin(), key.size(), buffer...); });
  }

  std::string miss_counts() const {
    return detail::filled_text(
        [&](auto... buffer) { return kb_op_miss_counts(handle_, buffer...); });
  }

  std::string misses() const {
    return detail::filled_text([&](auto... buffer) { return kb_op_misses(handle_, buffer...); });
  }

 private:
  kb_op* handle_;
};

// Owns every Op, Row and Kernel that comes from it.
class Bundle {
 public:
  explicit Bundle(kb_bundle* handle) : handle_(handle, kb_close) {}
  explicit Bundle(const std::string& path) : Bundle(layers({path})) {}

  static Bundle layers(const std::vector<std::string>& paths) {
    std::vector<const char*> pointers;
    pointers.reserve(paths.size());
    for (const std::string& path : paths) pointers.push_back(path.c_str());
    kb_bundle* handle = nullptr;
    check(kb_open_layers(pointers.data(), pointers.size(), &handle));
    return Bundle(handle);
  }

  static Bundle in_memory(const void* data, size_t size) {
    kb_bundle* handle = nullptr;
    check(kb_open_memory(data, size, &handle));
    return Bundle(handle);
  }

  kb_bundle* handle() const { return handle_.get(); }
  void verify() const { check(kb_verify(handle())); }

  Op op(const char* name, const char* target = nullptr, uint32_t flags = 0) const {
    kb_op* op = nullptr;
    check(kb_prepare(handle(), name, target, flags, &op));
    return Op(op);
  }

  Kernel kernel(const char* object, const char* symbol = nullptr) const {
    kb_kernel* kernel = nullptr;
    check(kb_bundle_kernel(handle(), object, symbol, &kernel));
    return Kernel(kernel);
  }

  std::string read_object(const char* target, const char* name) const {
    return detail::filled(
        [&](auto... buffer) { return kb_read_object(handle(), target, name, buffer...); });
  }

  std::string read_member(const char* target, const char* name) const {
    return detail::filled(
        [&](auto... buffer) { return kb_read_member(handle(), target, name, buffer...); });
  }

  std::vector<std::string> symbols(const char* target, const char* object) const {
    const std::string text = detail::filled_text(
        [&](auto... buffer) { return kb_object_symbols(handle(), target, object, buffer...); });
    std::vector<std::string> names;
    for (size_t start = 0; start < text.size(); start += names.back().size() + 1) {
      names.push_back(text.substr(start, text.find('\n', start) - start));
    }
    return names;
  }

  uint64_t counter(kb_counter counter) const {
    uint64_t value = 0;
    check(kb_get_counter(handle(), counter, &value));
    return value;
  }

 private:
  std::unique_ptr<kb_bundle, void (*)(kb_bundle*)> handle_;
};

inline std::string active_target() { return detail::filled_text(kb_active_target); }

}  // namespace kbundle
