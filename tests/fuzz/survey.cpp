#include "tests/fuzz/survey.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <memory>

#include "loader/format/bundle_file.h"
#include "support/error.h"

namespace probe {
namespace {

constexpr size_t most_questions = 48;  // of one kind; enough for all of a golden bundle
constexpr size_t largest_answer = 1 << 20;

using Key = std::vector<kb::KeyCell>;

void add_lookups(std::string_view name, const kb::OpEntry& op, Questions& questions) {
  for (size_t i = 0; i < op.targets().size() && questions.lookups.size() < most_questions; ++i) {
    const std::unique_ptr<kb::Table> table = op.table(i);
    const kb::Target target = {table->target().arch, std::max(table->target().cu_count, 1U)};
    std::vector<Key> keys = {Key(op.schema().key.size(), int64_t{16})};
    for (uint64_t row = 0; row < table->size() && keys.size() < most_questions; ++row) {
      keys.push_back(table->key(row));
    }
    Key near = keys.back();
    if (auto* number = near.empty() ? nullptr : std::get_if<int64_t>(near.data())) *number ^= 15;
    keys.push_back(near);
    questions.lookups.push_back({target.str(), std::string(name), keys});
  }
}

std::string show(const char* name, const kb_value& value) {
  return std::string(name) + "=" + (value.text ? value.text : std::to_string(value.number)) + " ";
}

class Surveyor {
 public:
  Surveyor(kb_bundle* bundle, const Caller& caller) : bundle_(bundle), caller_(caller) {}

  // `fill` takes a buffer, its capacity and a place for the size.
  template <typename Fill>
  Answer fetch(Fill fill) const {
    size_t size = 0;
    const kb_status sized = caller_([&] { return fill(nullptr, 0, &size); });
    if (sized != KB_BUFFER_TOO_SMALL || size > largest_answer) return {sized};
    std::string text(size, '\0');
    const kb_status status = caller_([&] { return fill(text.data(), text.size(), &size); });
    return {status, status == KB_OK ? std::move(text) : ""};
  }

  void look_up(const Questions::Lookups& lookups, std::vector<Answer>& answers) const {
    kb_op* op = nullptr;
    const kb_status prepared = caller_([&] {
      return kb_prepare(bundle_, lookups.op.c_str(), lookups.target.c_str(),
                        KB_BORROW_NEAREST | KB_RECORD_MISSES, &op);
    });
    std::vector<kb_value> values;
    for (const Key& key : lookups.keys) {
      values.clear();
      for (const kb::KeyCell& cell : key) {
        const auto* text = std::get_if<std::string>(&cell);
        const auto* number = std::get_if<int64_t>(&cell);
        values.push_back({text ? text->c_str() : nullptr, number ? *number : 7});
      }
      answers.push_back(op != nullptr ? row_for(op, values) : Answer{prepared});
    }
    if (op == nullptr) {
      answers.push_back({prepared});
      return;
    }
    answers.push_back(fetch(
        [&](auto... buffer) { return kb_explain(op, values.data(), values.size(), buffer...); }));
    const Answer misses = fetch([&](auto... buffer) { return kb_op_misses(op, buffer...); });
    require(misses.status != KB_DAMAGED, "the misses do not depend on the file");
  }

 private:
  // Calls `at` with 0, 1 and so on until it fails. Running out is no failure.
  template <typename At, typename Use>
  kb_status for_each(At at, Use use) const {
    for (size_t index = 0; index < most_questions; ++index) {
      kb_status status = caller_([&] { return at(index); });
      if (status == KB_NOT_FOUND) break;
      if (status == KB_OK) status = use();
      if (status != KB_OK) return status;
    }
    return KB_OK;
  }

  Answer row_for(kb_op* op, const std::vector<kb_value>& key) const {
    kb_row row{};
    kb_status status = caller_([&] { return kb_lookup(op, key.data(), key.size(), &row); });
    if (status != KB_OK) return {status};

    std::string text = std::to_string(row.match) + " " + std::to_string(row.cu_count) + " ";
    const char* name = nullptr;
    kb_value value{};
    kb_kernel* kernel = nullptr;
    const auto add_value = [&] {
      text += show(name, value);
      return KB_OK;
    };
    const auto add_kernel = [&] {
      text += show(kb_kernel_name(kernel), {kb_kernel_object(kernel), 0});
      return for_each([&](size_t i) { return kb_kernel_setting(kernel, i, &name, &value); },
                      add_value);
    };
    status = for_each([&](size_t i) { return kb_row_cell(&row, i, &name, &value); }, add_value);
    if (status != KB_OK) return {status};
    status = for_each([&](size_t i) { return kb_row_kernel(&row, i, &kernel); }, add_kernel);
    return {status, status == KB_OK ? text : ""};
  }

  kb_bundle* bundle_;
  const Caller& caller_;
};

}  // namespace

Questions questions_for(std::string_view bundle) {
  Questions questions = {.reads = {{"gfx942:80:chip=74a2", "fmha/fwd.co"}}};
  try {
    const kb::BundleFile file("", bundle);
    file.for_each_file([&](const kb::ObjectEntry& object) {
      if (questions.reads.size() == most_questions) return;
      questions.reads.push_back({object.target.str(), object.name, object.is_member});
    });
    for (const std::string_view name : file.op_names()) {
      if (questions.lookups.size() == most_questions) break;
      if (const auto op = file.find_op(name)) add_lookups(name, *op, questions);
    }
  } catch (const kb::Error&) {
    return questions;
  }
  return questions;
}

bool Answers::any(kb_status status) const {
  return opened == status || verified == status ||
         std::ranges::count(objects, status, &Answer::status) != 0 ||
         std::ranges::count(texts, status, &Answer::status) != 0;
}

Answers survey(std::string_view bundle, const Questions& questions, const Caller& caller) {
  // A copy with nothing after it, so that ASan sees a read past its end.
  const auto bytes = std::make_unique_for_overwrite<char[]>(bundle.size());
  bundle.copy(bytes.get(), bundle.size());

  kb_bundle* opened = nullptr;
  Answers answers;
  answers.opened = caller([&] { return kb_open_memory(bytes.get(), bundle.size(), &opened); });
  if (answers.opened != KB_OK) return answers;
  const std::unique_ptr<kb_bundle, decltype(&kb_close)> closer(opened, kb_close);
  const Surveyor surveyor(opened, caller);

  for (const kb_listing what :
       {KB_LIST_TARGETS, KB_LIST_OPS, KB_LIST_OBJECTS, KB_LIST_MEMBERS, KB_LIST_PROJECTS}) {
    answers.texts.push_back(
        surveyor.fetch([&](auto... buffer) { return kb_list(opened, what, buffer...); }));
  }
  for (const Questions::Read& read : questions.reads) {
    answers.objects.push_back(surveyor.fetch([&](auto... buffer) {
      return (read.is_member ? kb_read_member : kb_read_object)(opened, read.target.c_str(),
                                                                read.object.c_str(), buffer...);
    }));
  }
  for (const Questions::Lookups& lookups : questions.lookups) {
    surveyor.look_up(lookups, answers.texts);
  }
  // Last, so that each call above had to find the damage by itself.
  answers.verified = caller([&] { return kb_verify(opened); });
  return answers;
}

void require(bool holds, std::string_view what) {
  if (holds) return;
  std::fprintf(stderr, "this does not hold: %s\nthe last error was: %s\n",
               std::string(what).c_str(), kb_last_error());
  std::abort();
}

void require_consistent(const Answers& answers) {
  require(!answers.any(KB_RUNTIME_ERROR), "no stray exception reaches the C API");
  require(!answers.any(KB_OUT_OF_MEMORY), "a small file does not exhaust memory");
  if (answers.opened != KB_OK || answers.verified != KB_OK) return;
  require(!answers.any(KB_DAMAGED), "no call finds damage in a bundle that passes verification");
}

}  // namespace probe
