#include "aot/toolchain/clang_steps.h"

#include "aot/cache/named_files.h"
#include "aot/toolchain/hip_install.h"
#include "support/host/files.h"

namespace aot {
namespace {

constexpr std::array search_flags = {"-I",
                                     "-iquote",
                                     "-isystem",
                                     "-idirafter",
                                     "-cxx-isystem",
                                     "-internal-isystem",
                                     "-internal-externc-isystem"};

}  // namespace

void remove_flags(Arguments& step, std::initializer_list<std::string_view> flags) {
  const auto listed = [&](std::string_view flag) { return std::ranges::count(flags, flag) != 0; };
  Arguments kept;
  for (size_t i = 0; i < step.size(); ++i) {
    const std::string_view word = step[i];
    if (listed(step[i] + " ")) {
      ++i;
    } else if (!listed(word) && !listed(word.substr(0, word.find('=') + 1))) {
      kept.push_back(std::move(step[i]));
    }
  }
  step = std::move(kept);
}

void remove_search_path(Arguments& step) {
  for (const std::string flag : search_flags) remove_flags(step, {flag + " "});
}

Steps parse_steps(std::string_view text) {
  Steps steps;
  for (const std::string_view line : kb::split(text, "\n")) {
    if (!line.starts_with(" \"")) continue;
    // LLVM's tokenizer drops an empty word, which would give its flag the next one.
    steps.push_back(split_words(kb::replaced(std::string(line), " \"\"", " \"\1\"")));
    std::ranges::replace(steps.back(), std::string("\1"), std::string());
  }
  return steps;
}

Reads reads_of(const Steps& steps, const std::string& root, const std::string& scratch) {
  Reads reads;
  for (const Arguments& step : steps) {
    if (const std::string program = kb::path_from(root, step.front()); kb::is_file(program)) {
      reads.add({.opaque_files = files_of_program(program)});
      reads.opaque_files.push_back(step.front());  // a link may come to lead elsewhere
    }
    // The compiler's last argument is the source.
    const bool compiles = step.size() > 2 && step[1] == "-cc1";
    reads.add(
        files_named_by_step({step.begin() + 1, step.end() - (compiles ? 1 : 0)}, root, scratch));
    for (size_t i = 1; i + 1 < step.size(); ++i) {
      if (std::ranges::count(search_flags, step[i]) != 0) {
        reads.search_path.push_back(step[i + 1]);
      } else if (step[i].starts_with("-I")) {
        reads.search_path.push_back(step[i].substr(2));
      } else if (step[i].starts_with("--embed-dir=")) {
        reads.search_path.push_back(step[i].substr(step[i].find('=') + 1));
      } else if (step[i].starts_with("-D")) {
        reads.flags.push_back(step[i] == "-D" ? step[i + 1] : step[i]);
      } else if (step[i] == "-include" || step[i] == "-imacros") {
        reads.forced_includes.push_back(step[i + 1]);
        // The driver would take these in its place.
        reads.missing.insert(reads.missing.end(), {step[i + 1] + ".pch", step[i + 1] + ".gch"});
      }
    }
  }
  return reads;
}

Arguments ordered_search_path(const Arguments& step) {
  Arguments folders;
  for (const std::string_view kind :
       {"-I", "-isystem", "-cxx-isystem", "-internal-", "-idirafter"}) {
    for (size_t i = 1; i + 1 < step.size(); ++i) {
      if (kind.ends_with('-') ? step[i].starts_with(kind) : step[i] == kind)
        folders.push_back(step[i + 1]);
    }
  }
  return folders;
}

Arguments system_folders(const Arguments& step) {
  Arguments folders;
  for (size_t i = 1; i + 1 < step.size(); ++i) {
    if (step[i].starts_with("-internal-")) folders.push_back(step[i + 1]);
  }
  return folders;
}

bool is_compile_and_link(const Steps& steps, const std::string& compiler) {
  if (steps.size() != 2 || kb::real_path(steps[0].front()) != kb::real_path(compiler)) return false;
  Arguments compile = steps[0];
  Arguments link = steps[1];
  const auto unlinked = value_of(compile, "-o");
  return unlinked != compile.end() && compile[1] == "-cc1" &&
         value_of(compile, "-main-file-name") != compile.end() &&
         std::ranges::count(link, *unlinked) == 1 && value_of(link, "-o") != link.end();
}

Steps split_at_ir(const Arguments& step, const Arguments& more_flags, const std::string& ir) {
  Arguments front = step;
  const auto action = std::ranges::find_if(front, [](const std::string& flag) {
    return flag == "-emit-obj" || flag == "-emit-llvm-bc";
  });
  if (action == front.end() || value_of(front, "-o") == front.end() || front.end()[-2] != "hip" ||
      std::ranges::count(front, "-mlink-builtin-bitcode-postopt") != 0) {
    return {};
  }
  *action = "-emit-llvm";
  *value_of(front, "-o") = ir;
  // The order of each value's uses steers the optimizer.
  front.insert(front.end() - 1, {"-disable-llvm-passes", "-emit-llvm-uselists"});
  front.insert(front.end() - 1, more_flags.begin(), more_flags.end());

  Arguments back;
  for (size_t i = 0; i + 2 < step.size(); ++i) {
    if (step[i] == "-mlink-builtin-bitcode" || step[i] == "-mlink-bitcode-file") {
      ++i;  // the IR has these already
    } else if (step[i] != "-discard-value-names") {
      back.push_back(step[i]);
    }
  }
  back.insert(back.end(), {"ir", ir});
  return {front, back};
}

Steps retarget(Steps steps, const Arguments& more_flags, const std::string& source,
               const std::string& unlinked, const std::string& object) {
  Arguments& compile = steps[0];
  Arguments& link = steps[1];
  *std::ranges::find(link, *value_of(compile, "-o")) = unlinked;
  *value_of(link, "-o") = object;
  *value_of(compile, "-o") = unlinked;
  *value_of(compile, "-main-file-name") = kb::name_of(source);
  compile.back() = source;
  compile.insert(compile.end() - 1, more_flags.begin(), more_flags.end());
  return steps;
}

}  // namespace aot
