#include <cstdio>
#include <iostream>

#include <CLI/CLI.hpp>
#include <kbundle/kbundle.h>

#include "aot/cli/commands/commands.h"
#include "aot/cli/complete.h"
#include "aot/report/output.h"
#include "aot/tuner/gpu/launch_worker.h"
#include "support/text.h"

namespace aot {
namespace {

std::vector<Command> all_commands() {
  std::vector<Command> all;
  const auto add = [&](const std::string& task, std::vector<Command> commands) {
    for (Command& command : commands) all.emplace_back(std::move(command)).task = task;
  };
  // In the order of the help.
  add("Compile and tune kernels",
      {build_command(), cc_command(), tune_command(), targets_command(), cache_command()});
  add("Shrink what is built already", {slim_command(), pack_command()});
  add("Look into a bundle", {list_command(), lookup_command(), coverage_command(), diff_command(),
                             verify_command(), extract_command(), export_command()});
  add("Ship a bundle", {wheel_command(), stubs_command(), prune_command(), merge_command()});
  add("Set up a machine", {doctor_command(), completion_command()});
  return all;
}

void add_option(CLI::App& app, const Option& option) {
  if (std::holds_alternative<bool*>(option.value)) {
    app.add_flag(option.names, *std::get<bool*>(option.value), option.help);
    return;
  }
  CLI::Option* const added = std::visit(
      [&](auto* value) { return app.add_option(option.names, *value, option.help); }, option.value);
  added->type_name(option.placeholder)->required(option.required);
  if (!option.choices.empty()) {
    added->check(CLI::IsMember(option.choices).description(""));
    added->type_name(kb::join(option.choices, "|"));
  }
  if (std::holds_alternative<unsigned*>(option.value)) {
    added->check(CLI::Range(1U, 1'000'000U).description(""));
  }
  // A flag that may be repeated takes one value each time, and leaves the positional ones alone.
  if (option.names.starts_with('-')) added->allow_extra_args(option.takes_many);
}

void add_command(CLI::App& program, const Command& command) {
  CLI::App* const app = program.add_subcommand(command.name, command.summary);
  if (!command.task.empty()) app->group(command.task);
  for (const Option& option : command.options) add_option(*app, option);
  std::string footer = "Examples:";
  for (const std::string& example : command.examples) footer += "\n  aiter-aot " + example;
  app->footer(footer);
}

// Takes another program's command line off the end of ours. For `cc` it starts at the first word
// that is no flag or value of ours.
void split_off_rest(const Command& command, std::vector<std::string>& words) {
  auto start = std::ranges::find(words, "--");
  if (command.name == "cc") {
    const auto takes_value = [&](const std::string& word) {
      return std::ranges::any_of(command.options, [&](const Option& option) {
        return !option.placeholder.empty() &&
               std::ranges::count(kb::split(option.names, ","), word) != 0;
      });
    };
    start = words.begin() + 1;
    while (start != words.end() && *start != "--" && start->starts_with('-'))
      start += takes_value(*start) && start + 1 != words.end() ? 2 : 1;
  }
  if (start == words.end()) return;
  command.rest->emplace(start + (*start == "--" ? 1 : 0), words.end());
  words.erase(start, words.end());
}

// `words` are left with our own arguments.
Exit run(std::vector<std::string>& words, kb::Diagnostics& diagnostics) {
  if (words.size() == 2 && words[0] == launch_worker_command) {
    serve_launches(words[1]);
    return Exit::done;
  }
  if (!words.empty() && words[0] == complete_command) {
    print_completions(all_commands(), std::span(words).subspan(1));
    return Exit::done;
  }
  // A build runs `cc` thousands of times, and setting up the other commands would double its cost.
  const bool is_cc = !words.empty() && words[0] == "cc";
  const std::vector<Command> commands = is_cc ? std::vector{cc_command()} : all_commands();
  for (const Command& command : commands) {
    if (command.rest && !words.empty() && words[0] == command.name) split_off_rest(command, words);
  }
  if (is_cc && words.size() == 1) return commands[0].run(diagnostics);

  CLI::App program("Slims, builds and packs GPU kernels for only the GPUs that you name.",
                   "aiter-aot");
  program.set_version_flag("--version", std::string("aiter-aot ") + kb_version());
  program.require_subcommand(0, 1);
  program.footer(
      "Examples:\n"
      "  aiter-aot slim my-1.0-py3-none-linux_x86_64.whl --targets gfx942 -o slim\n"
      "  aiter-aot build --targets gfx942 -- pip wheel .\n"
      "  aiter-aot pack ~/.triton/cache -o jit.kbundle\n"
      "  aiter-aot build --targets \"gfx942:304;gfx950:256\"\n"
      "  aiter-aot build --help\n\n"
      "Exit status: 0 done, 1 failed, 2 wrong usage, 3 a lookup found nothing.");
  for (const Command& command : commands) add_command(program, command);

  try {
    program.parse(std::vector(words.rbegin(), words.rend()));
  } catch (const CLI::Success& help) {
    program.exit(help);
    return Exit::done;
  } catch (const CLI::ParseError& error) {
    throw kb::UsageError(std::string(error.what()) + "; see --help");
  }
  for (const Command& command : commands) {
    if (program.got_subcommand(command.name)) return command.run(diagnostics);
  }
  std::cerr << program.help();
  return Exit::wrong_usage;
}

Exit run_and_report(std::vector<std::string> words) {
  kb::Diagnostics diagnostics;
  const auto fail = [&](Exit status, const kb::Error& error) {
    diagnostics.print(kb::Severity::error, error);
    // By the arguments, since it may be these that could not be parsed.
    if (std::ranges::count(words, "--json") != 0) {
      print_failure(error, diagnostics.errors());
    }
    return status;
  };
  try {
    const Exit status = run(words, diagnostics);
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
      throw kb::io_error("standard output", "write");
    }
    return status;
  } catch (const kb::UsageError& error) {
    return fail(Exit::wrong_usage, error);
  } catch (const kb::Error& error) {
    return fail(Exit::failed, error);
  } catch (const std::bad_alloc&) {
    return fail(Exit::failed, kb::Error("out of memory"));
  } catch (const std::exception& error) {
    return fail(Exit::failed, kb::Error(error.what()));
  }
}

}  // namespace
}  // namespace aot

int main(int count, char** arguments) {
  return static_cast<int>(aot::run_and_report({arguments + 1, arguments + count}));
}
