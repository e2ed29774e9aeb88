#include "support/host/transcript.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <filesystem>
#include <mutex>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "support/checksum.h"
#include "support/error.h"
#include "support/host/stamp.h"
#include "support/load.h"
#include "support/text.h"

namespace kb {

struct Transcript::State {
  struct Answer {
    std::string text;
    uint64_t stamp = 0;
  };

  // The first answer stays, since its stamp is from before every reading.
  void add(Question question, std::string_view path, std::string_view detail, Answer answer) {
    std::string key(1, static_cast<char>(question));
    key.append(path).append(1, '\0').append(detail);
    const std::scoped_lock lock(mutex);
    const auto [known, is_new] = answers.try_emplace(std::move(key), answer);
    // Marking an entry as used gives it a new stamp.
    const bool was_touched =
        known->second.stamp != answer.stamp && question != Question::cache_entry;
    if (was_touched || known->second.text != answer.text) is_spoilt = true;
  }

  std::mutex mutex;
  std::unordered_map<std::string, Answer> answers;  // by question, path and detail
  std::string messages;
  std::atomic<bool> is_spoilt = false;
};

namespace {

std::atomic<Transcript::State*> current = nullptr;
thread_local int unnoted_depth = 0;

Transcript::State* listener() {
  Transcript::State* const state = unnoted_depth == 0 ? current.load() : nullptr;
  return state != nullptr && !state->is_spoilt ? state : nullptr;
}

struct stat noted_status(const std::string& path) {
  struct stat status{};
  if (is_noting() && stat(path.c_str(), &status) != 0) spoil_transcript();
  return status;
}

}  // namespace

Transcript::Transcript() : state_(std::make_unique<State>()) { current = state_.get(); }

Transcript::~Transcript() { current = nullptr; }

std::optional<std::vector<Observation>> Transcript::finish() {
  current = nullptr;
  if (state_->is_spoilt) return std::nullopt;
  std::vector<Observation> all;
  all.reserve(state_->answers.size());
  for (auto& [key, answer] : state_->answers) {
    const size_t end = key.find('\0', 1);
    all.push_back({static_cast<Question>(key.front()), key.substr(1, end - 1), key.substr(end + 1),
                   std::move(answer.text), answer.stamp});
  }
  std::ranges::sort(all, {},
                    [](const Observation& one) { return std::tie(one.question, one.path); });
  return all;
}

std::string Transcript::take_messages() {
  const std::scoped_lock lock(state_->mutex);
  return std::exchange(state_->messages, "");
}

bool is_noting() { return listener() != nullptr; }

void note(Question question, std::string_view path, std::string_view answer,
          std::string_view detail) {
  if (auto* const state = listener()) state->add(question, path, detail, {std::string(answer)});
}

bool note_truth(Question question, std::string_view path, bool answer) {
  note(question, path, answer ? "yes" : "");
  return answer;
}

void note_stamp(std::string_view path, uint64_t stamp) {
  if (auto* const state = listener()) state->add(Question::stamp, path, {}, {.stamp = stamp});
}

void note_contents(Question question, const std::string& path, const struct stat& status,
                   Bytes bytes) {
  if (auto* const state = listener())
    state->add(question, path, {}, {summary_of(bytes), stamp_of(status)});
}

void note_message(std::string_view lines) {
  auto* const state = listener();
  if (state == nullptr) return;
  const std::scoped_lock lock(state->mutex);
  state->messages += lines;
}

void spoil_transcript() {
  if (auto* const state = listener()) state->is_spoilt = true;
}

std::string summary_of(Bytes bytes) {
  return std::string(bytes_of(std::array<uint64_t, 2>{bytes.size(), checksum(bytes)}));
}

std::string summary_of_list(const std::vector<std::string>& items) {
  return summary_of(join(items, {"\0", 1}));
}

bool path_exists(const std::string& path) {
  return note_truth(Question::exists, path, access(path.c_str(), F_OK) == 0);
}

bool is_same_file(const std::string& path, const std::string& other) {
  if (path == other) return true;
  std::error_code ignored;
  const bool is_same = std::filesystem::equivalent(path, other, ignored);
  note(Question::same_file, path, is_same ? "yes" : "", other);
  return is_same;
}

Unnoted::Unnoted() { ++unnoted_depth; }

Unnoted::~Unnoted() { --unnoted_depth; }

NotedMapping::NotedMapping(std::string path) try
    : path_(std::move(path)), status_(noted_status(path_)), file_(path_) {
  note_contents(Question::contents, path_, status_, bytes());
} catch (const Error&) {
  spoil_transcript();  // a caller may go on without the file
  throw;
}

NotedMapping::~NotedMapping() {
  try {
    note_contents(Question::contents, path_, noted_status(path_), bytes());
  } catch (const std::exception&) {
    spoil_transcript();
  }
}

}  // namespace kb
