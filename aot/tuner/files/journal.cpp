#include "aot/tuner/files/journal.h"

#include <llvm/Support/FormatVariadic.h>

#include "aot/tuner/bench/user_code.h"
#include "aot/tuner/files/folder_lock.h"
#include "support/host/atomic_file.h"
#include "support/host/files.h"

namespace aot {
namespace {

namespace json = llvm::json;

// A line that a kill cut short has no fields.
json::Object fields_of(std::string_view line) {
  // The parser recurses, and no line of ours is deep.
  constexpr long max_brackets = 10000;
  if (std::ranges::count(line, '[') + std::ranges::count(line, '{') > max_brackets) return {};
  std::optional<json::Value> value = llvm::expectedToOptional(json::parse(line));
  return value && value->getAsObject() ? std::move(*value->getAsObject()) : json::Object();
}

std::string text_in(const json::Object& fields, llvm::StringRef key) {
  return fields.getString(key).value_or("").str();
}

std::optional<TrialResult> result_in(const json::Object& fields) {
  const std::optional<Outcome> outcome = outcome_named(text_in(fields, "outcome"));
  const double us = fields.getNumber("us").value_or(0);
  if (!outcome || (outcome == Outcome::ok && us <= 0)) return std::nullopt;
  return TrialResult{
      {*outcome, text_in(fields, "message")}, us, fields.getBoolean("confirmed").value_or(false)};
}

}  // namespace

Journal::Journal(std::string path, Id run, bool resumes)
    : path_(std::move(path)), run_(std::move(run)) {
  const kb::Descriptor lock = lock_folder_of(path_);
  const std::string text = kb::read_file(path_).value_or("");
  std::string own_lines;
  std::string other_lines;
  for (const std::string_view line : kb::split(text, "\n")) {
    if (line.empty()) continue;
    const json::Object fields = fields_of(line);
    const bool is_own = text_in(fields, "run") == run_;
    (is_own ? own_lines : other_lines).append(line).append("\n");
    if (!is_own) continue;
    if (fields.get("finished") != nullptr) resumes = false;
    if (const auto result = result_in(fields)) earlier_[text_in(fields, "trial")] = *result;
  }
  if (!resumes) earlier_.clear();
  kb::write_file(path_, resumes ? other_lines + own_lines : other_lines);
}

const TrialResult* Journal::find(const Id& trial) const {
  const auto found = earlier_.find(trial);
  return found != earlier_.end() ? &found->second : nullptr;
}

void Journal::add(const Id& trial, const TrialResult& result, json::Object description) const {
  description["trial"] = trial;
  description["outcome"] = name_of(result.answer.outcome);
  if (result.answer.ok()) {
    description["us"] = result.us;
    description["confirmed"] = result.is_confirmed;
  } else {
    description["message"] = as_json(result.answer.text);
  }
  append(std::move(description));
}

// It is opened each time, since another tuner that starts replaces the file.
void Journal::append(json::Object line) const {
  line["run"] = run_;
  const std::string text = llvm::formatv("{0}\n", json::Value(std::move(line)));
  const kb::Descriptor lock = lock_folder_of(path_);
  const kb::Descriptor file(open(path_.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666));
  if (!file || write(file.get(), text.data(), text.size()) != std::ssize(text)) {
    throw kb::io_error(path_, "write");
  }
}

}  // namespace aot
