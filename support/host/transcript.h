// A run that asks the same questions and gets the same answers ends the same way. So while a
// Transcript exists, the functions of files.h, glob.h and text_file.h note each answer that they
// give, Diagnostics notes what it prints, and starting a process spoils it. Code that asks in any
// other way must note that itself.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/mapped_file.h"

namespace kb {

enum class Question : uint8_t {
  exists,
  is_file,
  is_folder,
  is_program,
  real_path,
  entries,
  same_file,    // the detail is the other path
  first_bytes,  // the detail is their count
  glob,         // the path is the root, and the detail is the pattern
  stamp,        // of a file that was not read, since its stamp was known
  contents,     // the answer is empty if the file could not be read
  cache_entry,  // the same, of a file that is only ever replaced or made longer
  output,       // the contents of what the run left behind
  modules,      // the path is a Python, and the detail is what it was asked for
};

struct Observation {
  Question question{};
  std::string path;
  std::string detail;
  std::string answer;
  uint64_t stamp = 0;  // a stamp's or a cache entry's answer holds while the path has this stamp
};

// One at a time. It hears every thread.
class Transcript {
 public:
  Transcript();
  Transcript(const Transcript&) = delete;
  Transcript& operator=(const Transcript&) = delete;
  ~Transcript();

  // Stops listening. Nothing if the transcript was spoilt, or one question had two answers.
  std::optional<std::vector<Observation>> finish();

  std::string take_messages();  // those since the last call

  struct State;

 private:
  std::unique_ptr<State> state_;
};

// These do nothing unless there is a Transcript.
bool is_noting();
void note(Question question, std::string_view path, std::string_view answer,
          std::string_view detail = {});
bool note_truth(Question question, std::string_view path, bool answer);  // returns the answer
void note_stamp(std::string_view path, uint64_t stamp);
// `status` is from no later than the bytes were read.
void note_contents(Question question, const std::string& path, const struct stat& status,
                   Bytes bytes);
void note_message(std::string_view lines);
void spoil_transcript();  // the run rests on something that cannot be asked again

// What stands for bytes, or for a list, as an answer.
std::string summary_of(Bytes bytes);
std::string summary_of_list(const std::vector<std::string>& items);

// These follow links, and are noted.
bool path_exists(const std::string& path);
bool is_same_file(const std::string& path, const std::string& other);

// While it exists, this thread's questions have no part in the result.
class Unnoted {
 public:
  Unnoted();
  Unnoted(const Unnoted&) = delete;
  Unnoted& operator=(const Unnoted&) = delete;
  ~Unnoted();
};

// A mapped file can change while it is used, so it is noted both before and after.
class NotedMapping {
 public:
  explicit NotedMapping(std::string path);
  NotedMapping(const NotedMapping&) = delete;
  NotedMapping& operator=(const NotedMapping&) = delete;
  ~NotedMapping();

  Bytes bytes() const { return file_.bytes(); }

 private:
  std::string path_;
  struct stat status_;
  MappedFile file_;
};

}  // namespace kb
