#include <cstdio>
#include <iostream>

#include <CLI/CLI.hpp>
#include <kbundle/kbundle.h>

#include "aot/cli/commands/commands.h"
#include "aot/report/output.h"
#include "support/text.h"

namespace aot {
namespace {

std::vector<Command> all_commands() {
  return {
      // In the order of the help.
      build_command(), targets_command(), lookup_command(), coverage_command(),
      tune_command(),  pack_command(),    slim_command(),   extract_command(),
      list_command(),  verify_command(),  prune_command(),  merge_command(),
      diff_command(),  cache_command(),   wheel_command(),  doctor_command(),
  };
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
  if (option.names.starts_with('-')) added->allow_extra_args(false);
}

void add_command(CLI::App& program, const Command& command) {
  CLI::App* const app = program.add_subcommand(command.name, command.summary);
  for (const Option& option : command.options) add_option(*app, option);
  std::string footer = "Examples:";
  for (const std::string& example : command.examples) footer += "\n  aiter-aot " + example;
  app->footer(footer);
}

Exit run(int count, char** arguments, kb::Diagnostics& diagnostics) {
  CLI::App program("Compiles tuned GPU kernels for the targets that you name, into one small file.",
                   "aiter-aot");
  program.set_version_flag("--version", std::string("aiter-aot ") + kb_version());
  program.require_subcommand(0, 1);
  program.footer(
      "Examples:\n"
      "  aiter-aot build --targets \"gfx942:304;gfx950:256\"\n"
      "  aiter-aot build --help\n\n"
      "Exit status: 0 done, 1 failed, 2 wrong usage, 3 a lookup found nothing.");
  const std::vector<Command> commands = all_commands();
  for (const Command& command : commands) add_command(program, command);

  try {
    program.parse(count, arguments);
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

Exit run_and_report(int count, char** arguments) {
  kb::Diagnostics diagnostics;
  const auto fail = [&](Exit status, const kb::Error& error) {
    diagnostics.print(kb::Severity::error, error);
    // By the arguments, since it may be these that could not be parsed.
    if (std::count(arguments, arguments + count, std::string_view("--json")) != 0) {
      print_failure(error, diagnostics.errors());
    }
    return status;
  };
  try {
    const Exit status = run(count, arguments, diagnostics);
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
  return static_cast<int>(aot::run_and_report(count, arguments));
}
