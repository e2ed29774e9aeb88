#include "bundler/jit/pickle.h"

#include <cstring>
#include <span>
#include <vector>

#include <fmt/core.h>

#include "support/error.h"

namespace bundler {
namespace {

constexpr size_t max_opcodes = 1'000'000;

// Those of protocols 4 and 5 that such an instance needs, by their names in Python's pickletools.
// clang-format off
enum Opcode : uint8_t {
  mark = '(', empty_tuple = ')', stop = '.', binbytes = 'B', short_binbytes = 'C', binint = 'J',
  binint1 = 'K', binint2 = 'M', none = 'N', binunicode = 'X', empty_list = ']', append = 'a',
  build = 'b', appends = 'e', binget = 'h', long_binget = 'j', setitem = 's', tuple = 't',
  setitems = 'u', empty_dict = '}', proto = 0x80, newobj = 0x81, tuple1 = 0x85, tuple2 = 0x86,
  tuple3 = 0x87, newtrue = 0x88, newfalse = 0x89, short_binunicode = 0x8c, stack_global = 0x93,
  memoize = 0x94, frame = 0x95
};
// clang-format on

// Values refer to each other by position, so that no nesting or cycle can overflow the stack.
class Unpickler {
 public:
  explicit Unpickler(kb::Bytes pickle) : rest_(pickle) {}

  PickledInstance read() {
    for (size_t count = 0; count < max_opcodes; ++count) {
      const auto opcode = static_cast<Opcode>(number(1));
      if (opcode == stop) return instance(values_[top()]);
      if (!read_scalar(opcode)) read_structure(opcode);
    }
    throw kb::Error(fmt::format("the pickle has more than {} opcodes", max_opcodes));
  }

 private:
  struct Value {
    Opcode made_by;
    PickledInstance::Field field;
    std::vector<size_t> items;
  };

  [[noreturn]] static void damaged() { throw kb::Error("the pickle is damaged or cut short"); }

  kb::Bytes take(uint64_t size) {
    if (size > rest_.size()) damaged();
    const kb::Bytes bytes = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return bytes;
  }

  uint64_t number(size_t size) {
    uint64_t value = 0;
    std::memcpy(&value, &take(size).front(), size);
    return value;
  }

  size_t top() const {
    if (stack_.empty()) damaged();
    return stack_.back();
  }

  std::vector<size_t> pop(size_t count) {
    if (count > stack_.size()) damaged();
    const std::span items = std::span(stack_).last(count);
    std::vector popped(items.begin(), items.end());
    stack_.resize(stack_.size() - count);
    return popped;
  }

  std::vector<size_t> pop_to_mark() {
    if (marks_.empty()) damaged();
    const size_t start = marks_.back();
    marks_.pop_back();
    return pop(stack_.size() - start);
  }

  void push(Value value) {
    stack_.push_back(values_.size());
    values_.push_back(std::move(value));
  }

  void add_items(const std::vector<size_t>& more) {
    std::vector<size_t>& items = values_[top()].items;
    items.insert(items.end(), more.begin(), more.end());
  }

  bool read_scalar(Opcode opcode) {
    if (opcode == short_binunicode || opcode == short_binbytes || opcode == binunicode ||
        opcode == binbytes) {
      const kb::Bytes bytes = take(number(opcode == binunicode || opcode == binbytes ? 4 : 1));
      push({opcode, {bytes, !bytes.empty()}});
    } else if (opcode == binint1 || opcode == binint2 || opcode == binint) {
      push({opcode, {"", number(opcode == binint ? 4 : opcode == binint2 ? 2 : 1) != 0}});
    } else if (opcode == none || opcode == newtrue || opcode == newfalse || opcode == empty_tuple ||
               opcode == empty_list || opcode == empty_dict) {
      push({opcode, {"", opcode == newtrue}});
    } else {
      return false;
    }
    return true;
  }

  void read_structure(Opcode opcode) {
    switch (opcode) {
      case proto:
      case frame:
        take(opcode == proto ? 1 : 8);
        return;
      case mark:
        return marks_.push_back(stack_.size());
      case memoize:
        return memo_.push_back(top());
      case binget:
      case long_binget: {
        const uint64_t position = number(opcode == binget ? 1 : 4);
        if (position >= memo_.size()) damaged();
        return stack_.push_back(memo_[position]);
      }
      case tuple1:
      case tuple2:
      case tuple3:
        return push({opcode, {}, pop(opcode - tuple1 + 1)});
      case tuple:
        return push({opcode, {}, pop_to_mark()});
      case stack_global:
      case newobj:
      case build:
        return push({opcode, {}, pop(2)});
      case append:
      case setitem:
        return add_items(pop(opcode == append ? 1 : 2));
      case appends:
      case setitems:
        return add_items(pop_to_mark());
      default:
        throw kb::Error(fmt::format("the pickle is not plain data: it has the opcode {:#04x}",
                                    static_cast<unsigned>(opcode)));
    }
  }

  const Value& part(const Value& whole, Opcode made_by, size_t position) const {
    if (whole.made_by != made_by) throw kb::Error("the pickle is not of one instance of a class");
    return values_[whole.items[position]];
  }

  PickledInstance instance(const Value& built) const {
    const Value& type = part(part(built, build, 0), newobj, 0);
    PickledInstance result = {fmt::format("{}.{}", part(type, stack_global, 0).field.bytes,
                                          part(type, stack_global, 1).field.bytes)};
    const Value& state = part(built, build, 1);
    for (size_t i = 0; i + 1 < state.items.size(); i += 2) {
      const Value& value = part(state, empty_dict, i + 1);
      result.state[part(state, empty_dict, i).field.bytes] = {
          value.field.bytes, value.field.is_true || !value.items.empty()};
    }
    return result;
  }

  kb::Bytes rest_;
  std::vector<Value> values_;
  std::vector<size_t> stack_;
  std::vector<size_t> marks_;
  std::vector<size_t> memo_;
};

}  // namespace

PickledInstance read_pickled_instance(kb::Bytes pickle) { return Unpickler(pickle).read(); }

}  // namespace bundler
