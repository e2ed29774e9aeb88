// What the headers that `aiter-aot stubs` writes are made of.
#pragma once

#include <kbundle/kbundle.hpp>

namespace kbundle::typed {

// A parameter whose type the bundle does not tell, such as a struct: any value of that size.
template <size_t Size>
struct Sized : Argument {
  template <typename T, std::enable_if_t<sizeof(T) == Size, int> = 0>
  Sized(const T& value) : Argument(value) {}
};

// A kernel, and the row that led to it, if one did.
class Found : public Kernel {
 public:
  explicit Found(Kernel kernel) : Kernel(kernel) {}
  Found(const Row& row, size_t position) : Kernel(row.kernel(position)), row_(row) {}

  const std::optional<Row>& row() const { return row_; }

 protected:
  int64_t number(const char* name) const {
    const Value value = setting(name);
    if (value.text == nullptr) return value.number;
    throw Error(KB_INVALID_ARGUMENT, "the setting '" + std::string(name) + "' is not a number");
  }

 private:
  std::optional<Row> row_;
};

// The arguments convert as they do in a call with <<<>>>. The loader still checks them, since the
// bundle that is open need not be the one that the header was made from.
template <typename... Parameters>
struct Launcher : Found {
  using Found::Found;

  void operator()(const Launch& how, Parameters... arguments) const {
    launch_with(how, arguments...);
  }
};

// For kernels that do not agree on the number of their parameters.
struct UntypedLauncher : Found {
  using Found::Found;

  template <typename... Arguments>
  void operator()(const Launch& how, const Arguments&... arguments) const {
    launch_with(how, arguments...);
  }
};

// An op that must have the key columns which the header was made for.
class CheckedOp {
 public:
  CheckedOp(const Bundle& bundle, const char* name, const std::vector<std::string>& key,
            uint32_t flags)
      : op_(bundle.op(name, nullptr, flags)) {
    std::vector<std::string> columns;
    const char* column = nullptr;
    kb_key_type type{};
    while (kb_op_key(op_.handle(), columns.size(), &column, &type) == KB_OK) {
      columns.emplace_back(column);
    }
    if (columns == key) return;
    throw Error(KB_INVALID_ARGUMENT, "the key of '" + std::string(name) +
                                         "' is not that of its stub: run `aiter-aot stubs` again");
  }

  // A miss is thrown, with its explanation.
  Row find(std::initializer_list<Value> key) const {
    if (const std::optional<Row> row = op_.lookup(key)) return *row;
    throw Error(KB_NOT_FOUND, op_.explain(key));
  }

 private:
  Op op_;
};

}  // namespace kbundle::typed
