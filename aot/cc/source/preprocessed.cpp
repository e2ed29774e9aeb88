#include "aot/cc/source/preprocessed.h"

#include <re2/re2.h>

#include "support/host/files.h"
#include "support/host/regex.h"
#include "support/text.h"

namespace aot::cc {
namespace {

using kb::mentions;

// A marker is: # 12 "path" 1 3
bool is_marker(std::string_view line) {
  return line.size() > 2 && line.starts_with("# ") && line[2] >= '0' && line[2] <= '9' &&
         line.find('"') != line.rfind('"');
}

}  // namespace

std::string Line::file() const {
  const std::string_view quoted = text.substr(0, text.rfind('"')).substr(text.find('"') + 1);
  std::string path;
  for (size_t i = 0; i < quoted.size(); ++i) {
    const auto octal = kb::parse_integer<unsigned char>(quoted.substr(i + 1, 3), 8);
    if (quoted[i] != '\\' || i + 1 == quoted.size()) {
      path += quoted[i];
    } else if (octal) {
      path += static_cast<char>(*octal);
      i += 3;
    } else {
      path += quoted[++i];
    }
  }
  return path;
}

void for_each_line(std::string_view text, const std::function<bool(const Line&)>& take) {
  using enum Line::Kind;
  bool is_system = false;
  for (size_t end = 0; !text.empty(); text.remove_prefix(std::min(end + 1, text.size()))) {
    end = std::min(text.find('\n'), text.size());
    Line line = {code, kb::trim(text.substr(0, end))};
    if (line.text.empty()) continue;
    if (line.text.starts_with("#define ") || line.text.starts_with("#undef ")) {
      line.kind = macro;
    } else if (line.text.starts_with('#') && line.text.ends_with("/* clang -E -dI */")) {
      line.kind = include;
    } else if (is_marker(line.text)) {
      const std::string_view flags = line.text.substr(line.text.rfind('"'));
      line.kind = mentions(flags, "1") ? enters : mentions(flags, "2") ? returns : moves;
      is_system = mentions(flags, "3");
    }
    line.is_system = is_system;
    if (!take(line)) return;
  }
}

Preprocessed::Preprocessed(std::string_view text) {
  code.reserve(text.size());
  for_each_line(text, [&](const Line& line) {
    if (line.kind == Line::Kind::enters && !mentions(line.text, "\"<"))
      files.push_back(line.file());
    if (line.kind != Line::Kind::code) return true;
    code.append(line.text) += '\n';
    asks_for_its_path |= !line.is_system && (mentions(line.text, "__builtin_FILE") ||
                                             mentions(line.text, "source_location::current"));
    return true;
  });
}

bool Preprocessed::is_dated(const std::string& source,
                            const std::vector<std::string>& flags) const {
  static const RE2 date(R"("[A-Z][a-z]{2} [ \d]\d \d{4}"|\d\d:\d\d:\d\d( \d{4})?")", RE2::Latin1);
  bool has_a_date = false;
  // Each ends in a digit and a quote, and few places in the code do.
  for (size_t at = 0; !has_a_date && (at = code.find('"', at + 1)) != std::string::npos;) {
    const size_t start = at - std::min<size_t>(at, 16);
    has_a_date =
        code[at - 1] >= '0' && code[at - 1] <= '9' &&
        RE2::PartialMatch(kb::piece(std::string_view(code).substr(start, at + 1 - start)), date);
  }
  const auto asks = [](std::string_view text) {
    return mentions(text, "__DATE__") || mentions(text, "__TIME");
  };
  const auto file_asks = [&](const std::string& path) {
    return asks(kb::read_file(path).value_or(""));
  };
  return has_a_date && (std::ranges::any_of(flags, asks) || file_asks(source) ||
                        std::ranges::any_of(files, file_asks));
}

}  // namespace aot::cc
