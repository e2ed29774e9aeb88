// Puts to a bundle, through the C API, every kind of question that needs no GPU.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include <kbundle/kbundle.h>

#include "loader/format/model/schema.h"

namespace probe {

struct Questions {
  struct Read {
    std::string target;
    std::string object;
    bool is_member = false;
  };
  struct Lookups {
    std::string target;
    std::string op;
    std::vector<std::vector<kb::KeyCell>> keys;
  };

  std::vector<Read> reads;
  std::vector<Lookups> lookups;
};

// Objects and keys that the bundle holds, and some near them, as far as it can be read.
Questions questions_for(std::string_view bundle);

struct Answer {
  kb_status status = KB_OK;
  std::string text;

  bool operator==(const Answer&) const = default;
};

struct Answers {
  kb_status opened = KB_OK;  // if this failed, there is nothing else
  kb_status verified = KB_OK;
  std::vector<Answer> objects;  // one for each read
  std::vector<Answer> texts;    // listings, rows and explanations

  bool any(kb_status status) const;
  bool operator==(const Answers&) const = default;
};

// Makes one call of the C API, and may do more around it.
using Caller = std::function<kb_status(const std::function<kb_status()>&)>;
inline kb_status call_once(const std::function<kb_status()>& call) { return call(); }

Answers survey(std::string_view bundle, const Questions& questions,
               const Caller& caller = call_once);

// Ends the program, in a way that a fuzzer notices, unless `holds`.
void require(bool holds, std::string_view what);

// What must hold for any bytes, even forged ones.
void require_consistent(const Answers& answers);

}  // namespace probe
