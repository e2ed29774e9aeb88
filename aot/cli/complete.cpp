#include "aot/cli/complete.h"

#include <algorithm>
#include <memory>

#include <fmt/core.h>
#include <llvm/ADT/StringExtras.h>

#include "loader/format/bundle_file.h"
#include "loader/gpu/target.h"
#include "support/error.h"
#include "support/text.h"

namespace aot {
namespace {

using Words = std::span<const std::string>;

// `word` starts with `kept` bytes that are settled, such as "--targets=gfx942,".
void offer(std::string_view word, size_t kept, std::string_view candidate,
           std::string_view help = "") {
  if (!candidate.starts_with(word.substr(kept))) return;
  fmt::print("{}{}{}{}\n", word.substr(0, kept), candidate, help.empty() ? "" : "\t", help);
}

const Option* flag_with_value(const Command& command, std::string_view name) {
  if (!name.starts_with('-')) return nullptr;
  const auto found = std::ranges::find_if(command.options, [&](const Option& option) {
    return !std::holds_alternative<bool*>(option.value) &&
           std::ranges::count(kb::split(option.names, ","), name) != 0;
  });
  return found != command.options.end() ? &*found : nullptr;
}

std::vector<std::string> positional_words(const Command& command, Words words) {
  std::vector<std::string> found;
  for (size_t i = 0; i < words.size(); i += flag_with_value(command, words[i]) != nullptr ? 2 : 1) {
    if (!words[i].starts_with('-')) found.push_back(words[i]);
  }
  return found;
}

std::unique_ptr<kb::BundleFile> bundle_among(Words words) {
  if (words.empty() || !words[0].ends_with(".kbundle")) return nullptr;
  try {
    return std::make_unique<kb::BundleFile>(words[0]);
  } catch (const kb::Error&) {
    return nullptr;  // the command will say what is wrong with it
  }
}

std::vector<std::string> values_of(const Option& flag, Words positional) {
  std::vector<std::string> values = flag.choices;
  const bool is_target = flag.names == "--target" || flag.names == "--targets";
  if (!is_target && flag.names != "--op") return values;
  const std::unique_ptr<kb::BundleFile> bundle = bundle_among(positional);
  if (bundle && is_target) {
    for (const kb::Target& target : bundle->targets()) values.push_back(target.str());
  } else if (bundle) {
    for (const std::string_view op : bundle->op_names()) values.emplace_back(op);
  } else if (is_target) {
    for (const kb::Arch& arch : kb::known_arches()) values.emplace_back(arch.name);
  }
  // A bundle may be anyone's, and the shell puts these on the command line as they are.
  std::erase_if(values, [](const std::string& value) {
    return !std::ranges::all_of(value, [](char c) {
      return llvm::isAlnum(c) || std::string_view("_-+.:/").find(c) != std::string_view::npos;
    });
  });
  return values;
}

// `before` are the words between the command's name and `word`.
void complete_argument(const Command& command, Words before, std::string_view word) {
  const std::vector<std::string> positional = positional_words(command, before);
  const bool is_other_programs =
      std::ranges::count(before, "--") != 0 || (command.name == "cc" && !positional.empty());
  if (is_other_programs) return;

  const Option* flag = before.empty() ? nullptr : flag_with_value(command, before.back());
  if (const size_t equals = word.find('='); equals != std::string_view::npos) {
    flag = flag_with_value(command, word.substr(0, equals));
  }
  if (flag != nullptr) {
    const size_t kept = word.find_last_of("=,;") + 1;
    for (const std::string& value : values_of(*flag, positional)) offer(word, kept, value);
    return;
  }
  if (word.starts_with('-')) offer(word, 0, "--help", "Show the flags and examples");
  for (const Option& option : command.options) {
    if (!option.names.starts_with('-')) {
      for (const std::string& choice : option.choices) offer(word, 0, choice);
    } else if (word.starts_with('-')) {
      for (const auto name : kb::split(option.names, ",")) offer(word, 0, name, option.help);
    }
  }
}

}  // namespace

void print_completions(std::span<const Command> commands, Words words) {
  if (words.size() == 1 && words[0].starts_with('-')) {
    offer(words[0], 0, "--help", "Show the commands");
    offer(words[0], 0, "--version", "Show the version");
  }
  for (const Command& command : commands) {
    if (words.size() == 1) offer(words[0], 0, command.name, command.summary);
    if (words.size() > 1 && words[0] == command.name) {
      complete_argument(command, words.subspan(1, words.size() - 2), words.back());
    }
  }
}

}  // namespace aot
