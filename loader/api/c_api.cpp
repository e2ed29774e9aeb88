// The C API. Each function checks its pointers, calls the C++ classes, and lets no exception out.
#include <array>
#include <cstdio>
#include <cstring>
#include <type_traits>

#include <kbundle/kbundle.h>

#include "loader/lookup/bundle.h"
#include "loader/lookup/globals.h"
#include "support/error.h"
#include "support/text.h"

struct kb_bundle : kb::Bundle {
  using Bundle::Bundle;
};

namespace {

static_assert(+kb::Error::bad_input == KB_INVALID_ARGUMENT &&
              +kb::Error::io_failure == KB_IO_ERROR && +kb::Error::no_memory == KB_OUT_OF_MEMORY);

// A message that never changes is pointed to and not copied, which keeps a miss cheap.
thread_local const char* last_error = "";
thread_local std::array<char, 2048> error_buffer;

kb_status fail(kb_status status, const char* constant_message) {
  last_error = constant_message;
  return status;
}

kb_status fail_with_current_exception() {
  const auto copy = [](kb_status status, const char* message) {
    std::snprintf(error_buffer.data(), error_buffer.size(), "%s", message);
    return fail(status, error_buffer.data());
  };
  try {
    throw;
  } catch (const kb::Error& error) {
    return copy(static_cast<kb_status>(error.status()), error.what());
  } catch (const std::bad_alloc&) {
    return fail(KB_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    return copy(KB_RUNTIME_ERROR, error.what());
  } catch (...) {
    return fail(KB_RUNTIME_ERROR, "the GPU runtime or the log callback threw an exception");
  }
}

// Runs `call`, which returns a status or nothing, once the `required` pointers are known to be set.
template <typename Call, typename... Pointers>
kb_status guard(Call call, const Pointers*... required) noexcept {
  if (((required == nullptr) || ...))
    return fail(KB_INVALID_ARGUMENT, "a required pointer is NULL");
  try {
    if constexpr (std::is_void_v<decltype(call())>) {
      call();
      return KB_OK;
    } else {
      return call();
    }
  } catch (...) {
    return fail_with_current_exception();
  }
}

kb::Op& unwrap(kb_op* op) { return *reinterpret_cast<kb::Op*>(op); }
const kb::Op& unwrap(const kb_op* op) { return *reinterpret_cast<const kb::Op*>(op); }
const kb::Kernel& unwrap(const kb_kernel* kernel) {
  return *reinterpret_cast<const kb::Kernel*>(kernel);
}
kb_kernel* wrap(const kb::Kernel* kernel) {
  return reinterpret_cast<kb_kernel*>(const_cast<kb::Kernel*>(kernel));
}

template <typename T>
[[gnu::always_inline]] inline std::span<const T> span_of(const T* items, size_t count) {
  if (items == nullptr && count != 0) throw kb::Error("an array is NULL, but its size is not 0");
  return {items, count};
}

kb::Bytes bytes_of(const void* data, size_t size) {
  const std::span bytes = span_of(static_cast<const char*>(data), size);
  return {bytes.data(), bytes.size()};
}

kb::Global global_of(const kb_kernel* kernel, const char* name) {
  return kb::find_globals({unwrap(kernel).load().module}, name, unwrap(kernel).record().object)[0];
}

kb_key_type public_type(kb::ColumnType type) {
  if (type == kb::ColumnType::integer) return KB_KEY_INTEGER;
  return type == kb::ColumnType::text ? KB_KEY_TEXT : KB_KEY_BOOLEAN;
}

const kb::Gpu& active_gpu() { return kb::runtime().gpu(kb::runtime().active_device()); }

kb::Gpu gpu_or_active(const char* target) {
  return target != nullptr ? kb::parse_any_gpu(target) : active_gpu();
}

std::optional<kb::Gpu> gpu_if_named(const char* target) {
  return target != nullptr ? std::optional(kb::parse_any_gpu(target)) : std::nullopt;
}

kb_status check_capacity(const void* buffer, size_t capacity, size_t needed, size_t* size) {
  *size = needed;
  if (buffer == nullptr && capacity != 0) return fail(KB_INVALID_ARGUMENT, "the buffer is NULL");
  return needed <= capacity ? KB_OK : fail(KB_BUFFER_TOO_SMALL, "the buffer is too small");
}

kb_status copy_text(const std::string& text, char* buffer, size_t capacity, size_t* size) {
  const kb_status status = check_capacity(buffer, capacity, text.size() + 1, size);
  if (status == KB_OK) std::memcpy(buffer, text.c_str(), text.size() + 1);
  return status;
}

kb_status copy_lines(const std::set<std::string>& names, char* buffer, size_t capacity,
                     size_t* size) {
  const auto line = [](const std::string& name) { return name + "\n"; };
  return copy_text(kb::join(names, "", line), buffer, capacity, size);
}

kb_status decode(const kb::ObjectLocation& location, void* buffer, size_t capacity, size_t* size) {
  const kb::FrameReader& frames = location.file->frames();
  const kb_status status =
      check_capacity(buffer, capacity, frames.entry(location.frame).size, size);
  if (status == KB_OK) frames.read_into(location.frame, static_cast<char*>(buffer));
  return status;
}

}  // namespace

const char* kb_version(void) { return KBUNDLE_VERSION; }

const char* kb_last_error(void) { return last_error; }

kb_status kb_active_target(char* buffer, size_t capacity, size_t* size) {
  return guard([&] { return copy_text(active_gpu().str(), buffer, capacity, size); }, size);
}

kb_status kb_open(const char* path, kb_bundle** out) { return kb_open_layers(&path, 1, out); }

kb_status kb_open_layers(const char* const* paths, size_t count, kb_bundle** out) {
  const auto open = [&] {
    *out = nullptr;
    if (std::count(paths, paths + count, nullptr) != 0) throw kb::Error("a path is NULL");
    *out = new kb_bundle(std::vector<std::string>(paths, paths + count));
  };
  return guard(open, paths, out);
}

kb_status kb_open_memory(const void* data, size_t size, kb_bundle** out) {
  const auto open = [&] {
    *out = nullptr;
    const kb::Bytes bytes(static_cast<const char*>(data), size);
    std::vector<std::unique_ptr<kb::BundleFile>> files;
    files.push_back(std::make_unique<kb::BundleFile>("<memory>", bytes));
    *out = new kb_bundle(std::move(files));
  };
  return guard(open, data, out);
}

void kb_close(kb_bundle* bundle) { delete bundle; }

kb_status kb_verify(kb_bundle* bundle) {
  const auto verify = [&] {
    for (const auto& file : bundle->path().files()) kb::verify(*file);
  };
  return guard(verify, bundle);
}

kb_status kb_list(kb_bundle* bundle, kb_listing what, char* buffer, size_t capacity, size_t* size) {
  const auto names = [&] {
    if (what == KB_LIST_TARGETS) return bundle->path().target_names();
    if (what == KB_LIST_OPS) return bundle->path().op_names();
    if (what == KB_LIST_OBJECTS) return bundle->path().object_names();
    if (what == KB_LIST_MEMBERS) return bundle->path().member_names();
    if (what == KB_LIST_PROJECTS) return bundle->path().project_names();
    throw kb::Error("unknown listing");
  };
  return guard([&] { return copy_lines(names(), buffer, capacity, size); }, bundle, size);
}

kb_status kb_read_object(kb_bundle* bundle, const char* target, const char* name, void* buffer,
                         size_t capacity, size_t* size) {
  const auto read = [&] {
    return decode(bundle->path().find_objects(gpu_or_active(target), name).front(), buffer,
                  capacity, size);
  };
  return guard(read, bundle, name, size);
}

kb_status kb_read_member(kb_bundle* bundle, const char* target, const char* name, void* buffer,
                         size_t capacity, size_t* size) {
  const auto read = [&] {
    return decode(bundle->path().find_member(gpu_if_named(target), name), buffer, capacity, size);
  };
  return guard(read, bundle, name, size);
}

kb_status kb_object_symbols(kb_bundle* bundle, const char* target, const char* name, char* buffer,
                            size_t capacity, size_t* size) {
  const auto list = [&] {
    return copy_lines(bundle->path().symbols(gpu_or_active(target), name), buffer, capacity, size);
  };
  return guard(list, bundle, name, size);
}

kb_status kb_set_cache_budget(kb_bundle* bundle, size_t bytes) {
  const auto set = [&] {
    for (const auto& file : bundle->path().files()) file->frames().cache().set_budget(bytes);
  };
  return guard(set, bundle);
}

kb_status kb_prepare(kb_bundle* bundle, const char* op, const char* target, uint32_t flags,
                     kb_op** out) {
  const auto prepare = [&] {
    *out = nullptr;
    *out = reinterpret_cast<kb_op*>(&bundle->prepare(op, gpu_if_named(target), flags));
  };
  return guard(prepare, bundle, op, out);
}

kb_status kb_op_key(const kb_op* op, size_t index, const char** name, kb_key_type* type) {
  const auto get = [&] {
    const std::vector<kb::KeyColumn>& key = unwrap(op).schema().key;
    if (index >= key.size()) return fail(KB_NOT_FOUND, "the op has no such key column");
    *name = key[index].name.c_str();
    if (type != nullptr) *type = public_type(key[index].type);
    return KB_OK;
  };
  return guard(get, op, name);
}

kb_status kb_lookup(kb_op* op, const kb_value* key, size_t count, kb_row* out) {
  const auto lookup = [&] {
    *out = {};
    unwrap(op).lookup(span_of(key, count), *out);
    if (out->match != KB_MATCH_NONE) return KB_OK;
    return fail(KB_NOT_FOUND, "the op has no row for this key; kb_explain says why");
  };
  return guard(lookup, op, out);
}

kb_status kb_op_rows(kb_op* op, kb_row* rows, size_t capacity, size_t* size) {
  const auto list = [&] {
    const std::vector<kb_row> all = unwrap(op).rows();
    const kb_status status = check_capacity(rows, capacity, all.size(), size);
    if (status == KB_OK) std::ranges::copy(all, rows);
    return status;
  };
  return guard(list, op, size);
}

kb_status kb_explain(kb_op* op, const kb_value* key, size_t count, char* buffer, size_t capacity,
                     size_t* size) {
  const auto explain = [&] {
    return copy_text(unwrap(op).explain(span_of(key, count)).text, buffer, capacity, size);
  };
  return guard(explain, op, size);
}

kb_status kb_op_misses(kb_op* op, char* buffer, size_t capacity, size_t* size) {
  return guard([&] { return copy_text(unwrap(op).misses().csv(), buffer, capacity, size); }, op,
               size);
}

kb_status kb_op_miss_counts(kb_op* op, char* buffer, size_t capacity, size_t* size) {
  const auto copy = [&] {
    return copy_text(unwrap(op).misses().csv_with_counts(), buffer, capacity, size);
  };
  return guard(copy, op, size);
}

kb_status kb_row_get(const kb_row* row, const char* column, kb_value* out) {
  const auto get = [&] {
    const kb::Schema& schema = kb::ServedTable::of(*row).table().schema();
    const char* name = nullptr;
    return kb_row_cell(row, schema.position_of(column), &name, out);
  };
  return guard(get, row, column, out);
}

kb_status kb_row_cell(const kb_row* row, size_t index, const char** column, kb_value* out) {
  const auto get = [&] {
    const kb::Table& table = kb::ServedTable::of(*row).table();
    const kb::Schema& schema = table.schema();
    if (row->match == KB_MATCH_DEFAULT || index >= schema.key.size() + schema.config.size()) {
      return fail(KB_NOT_FOUND, "the row has no such cell");
    }
    if (index < schema.key.size()) {
      *column = schema.key[index].name.c_str();
      *out = table.key_cell(row->private_row, index).value_or(kb_value{"", 0});
    } else {
      *column = schema.config[index - schema.key.size()].c_str();
      *out = kb::to_value(table.config_cell(row->private_row, index - schema.key.size()));
    }
    return KB_OK;
  };
  return guard(get, row, column, out);
}

kb_status kb_row_kernel(const kb_row* row, size_t index, kb_kernel** out) {
  const auto get = [&] {
    *out = wrap(kb::ServedTable::of(*row).kernel_of(*row, index));
    return *out != nullptr ? KB_OK : fail(KB_NOT_FOUND, "the row has no such kernel");
  };
  return guard(get, row, out);
}

kb_status kb_bundle_kernel(kb_bundle* bundle, const char* object, const char* symbol,
                           kb_kernel** out) {
  const auto get = [&] { *out = wrap(&bundle->kernel(object, symbol != nullptr ? symbol : "")); };
  return guard(get, bundle, object, out);
}

const char* kb_kernel_name(const kb_kernel* kernel) {
  return kernel != nullptr ? unwrap(kernel).record().name.data() : nullptr;
}

const char* kb_kernel_object(const kb_kernel* kernel) {
  if (kernel == nullptr || unwrap(kernel).is_external()) return nullptr;
  return unwrap(kernel).record().object.data();
}

kb_status kb_kernel_objects(const kb_kernel* kernel, size_t index, const char** object) {
  const auto get = [&] {
    const std::span objects = unwrap(kernel).record().objects();
    if (index >= objects.size()) return fail(KB_NOT_FOUND, "the kernel has no such object");
    *object = objects[index].data();
    return KB_OK;
  };
  return guard(get, kernel, object);
}

kb_status kb_kernel_get(const kb_kernel* kernel, const char* setting, kb_value* out) {
  const auto get = [&] {
    const char* name = nullptr;
    return kb_kernel_setting(kernel, unwrap(kernel).record().position_of(setting), &name, out);
  };
  return guard(get, kernel, setting, out);
}

kb_status kb_kernel_setting(const kb_kernel* kernel, size_t index, const char** setting,
                            kb_value* out) {
  const auto get = [&] {
    const auto& settings = unwrap(kernel).record().settings;
    if (index >= settings.size()) return fail(KB_NOT_FOUND, "the kernel has no such setting");
    *setting = settings[index].first.data();
    *out = kb::to_value(settings[index].second);
    return KB_OK;
  };
  return guard(get, kernel, setting, out);
}

kb_status kb_kernel_load(kb_kernel* kernel, void** function) {
  const auto load = [&] {
    void* const handle = unwrap(kernel).load().handle;
    if (function != nullptr) *function = handle;
  };
  return guard(load, kernel);
}

kb_status kb_preload(kb_op* op) {
  return guard([&] { unwrap(op).preload(); }, op);
}

kb_status kb_kernel_parameters(kb_kernel* kernel, const kb_parameter** out, size_t* count) {
  const auto get = [&] {
    const std::vector<kb_parameter>& parameters = unwrap(kernel).load().signature->parameters;
    *out = parameters.data();
    *count = parameters.size();
  };
  return guard(get, kernel, out, count);
}

kb_status kb_kernel_signature(kb_kernel* kernel, const kb_parameter** parameters,
                              const kb_type** types, size_t* count) {
  const auto get = [&] {
    const kb::Function& function = unwrap(kernel).load();
    *parameters = function.signature->parameters.data();
    *types = function.types.data();
    *count = function.types.size();
  };
  return guard(get, kernel, parameters, types, count);
}

kb_status kb_launch(kb_kernel* kernel, const kb_launch_config* config, const kb_argument* arguments,
                    size_t count) {
  const auto launch = [&] { unwrap(kernel).launch(*config, nullptr, span_of(arguments, count)); };
  return guard(launch, kernel, config);
}

kb_status kb_launch_packed(kb_kernel* kernel, const kb_launch_config* config, const void* arguments,
                           size_t size) {
  const auto launch = [&] {
    unwrap(kernel).launch_packed(*config, nullptr, bytes_of(arguments, size));
  };
  return guard(launch, kernel, config);
}

kb_status kb_launch_ex(kb_kernel* kernel, const kb_launch_config* config,
                       const kb_launch_options* options, const kb_argument* arguments,
                       size_t count) {
  const auto launch = [&] { unwrap(kernel).launch(*config, options, span_of(arguments, count)); };
  return guard(launch, kernel, config);
}

kb_status kb_launch_packed_ex(kb_kernel* kernel, const kb_launch_config* config,
                              const kb_launch_options* options, const void* arguments,
                              size_t size) {
  const auto launch = [&] {
    unwrap(kernel).launch_packed(*config, options, bytes_of(arguments, size));
  };
  return guard(launch, kernel, config);
}

kb_status kb_kernel_global(kb_kernel* kernel, const char* name, kb_global* out) {
  return guard([&] { *out = global_of(kernel, name).memory; }, kernel, name, out);
}

kb_status kb_set_global(kb_kernel* kernel, const char* name, size_t offset, const void* data,
                        size_t size, void* stream) {
  const auto set = [&] {
    kb::write_globals({global_of(kernel, name)}, offset, bytes_of(data, size), stream);
  };
  return guard(set, kernel, name);
}

kb_status kb_read_global(kb_kernel* kernel, const char* name, size_t offset, void* buffer,
                         size_t size, void* stream) {
  const auto read = [&] {
    if (buffer == nullptr && size != 0) throw kb::Error("the buffer is NULL");
    kb::read_global(global_of(kernel, name), offset, {static_cast<char*>(buffer), size}, stream);
  };
  return guard(read, kernel, name);
}

kb_status kb_op_set_global(kb_op* op, const char* name, size_t offset, const void* data,
                           size_t size, void* stream) {
  const auto set = [&] {
    kb::write_globals(kb::find_globals(unwrap(op).preload(), name, unwrap(op).name()), offset,
                      bytes_of(data, size), stream);
  };
  return guard(set, op, name);
}

kb_status kb_get_counter(kb_bundle* bundle, kb_counter counter, uint64_t* out) {
  return guard([&] { *out = bundle->counter(counter); }, bundle, out);
}

kb_status kb_set_log(kb_bundle* bundle, kb_log_callback callback, void* context) {
  return guard([&] { bundle->log().set(callback, context); }, bundle);
}
