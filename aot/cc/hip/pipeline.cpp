#include "aot/cc/hip/pipeline.h"

#include "support/host/files.h"
#include "support/text.h"

namespace aot::cc {
namespace {

constexpr std::string_view config_line = "Configuration file: ";

bool has(const Arguments& step, std::string_view word) {
  return std::ranges::count(step, word) != 0;
}

auto action_of(auto& step) {
  return std::ranges::find_if(
      step, [](const std::string& flag) { return flag == "-emit-obj" || flag == "-emit-llvm-bc"; });
}

// A variable or a configuration file may have added any flag.
bool compiles(const Arguments& step, const std::string& source) {
  const auto action = action_of(step);
  const auto is_obstacle = [&](const std::string& word) {
    return &word != &*action && word != "-emit-llvm-uselists" && word != "-dumpdir" &&
           is_unsupported(word);
  };
  return step.size() > 4 && step[1] == "-cc1" && action != step.end() && step.end()[-2] == "hip" &&
         step.back() == source && std::ranges::none_of(step, is_obstacle);
}

// Old bundlers take "-inputs=a,b", and new ones "-input=a -input=b".
std::vector<std::string> listed(const Arguments& bundler, const std::string& flag) {
  std::vector<std::string> values;
  for (const std::string_view word : bundler) {
    if (word.starts_with(flag + "=")) values.emplace_back(word.substr(flag.size() + 1));
    if (!word.starts_with(flag + "s=")) continue;
    for (const std::string_view value : kb::split(word.substr(flag.size() + 2), ","))
      values.emplace_back(value);
  }
  return values;
}

bool is_banner(std::string_view line) {
  constexpr std::array starts = {"Target: ",
                                 "Thread model: ",
                                 "InstalledDir: ",
                                 "Build config: ",
                                 "System configuration",
                                 "User configuration",
                                 " \"",
                                 " (in-process)"};
  return line.empty() || kb::mentions(line, "clang version ") ||
         std::ranges::any_of(starts, [&](const char* start) { return line.starts_with(start); });
}

void read_messages(std::string_view listing, Pipeline& pipeline) {
  for (const std::string_view line : kb::split(listing, "\n")) {
    if (line.starts_with(config_line)) {
      pipeline.config_files.emplace_back(line.substr(config_line.size()));
    } else if (!is_banner(line)) {
      pipeline.messages.append(line) += '\n';
    }
  }
}

// What is left decides the code. Messages are always in colour, which can be taken out later.
void take_out_extras(Pass& pass) {
  Arguments& step = pass.steps.front();
  if (pass.is_host() && has(step, "-dependency-file")) {
    pass.depfile = has(step, "-sys-header-deps") ? Pass::Depfile::with_system_headers
                                                 : Pass::Depfile::without_them;
  }
  remove_flags(step, {"-dependency-file ", "-MT ", "-MP", "-sys-header-deps", "-dumpdir ",
                      "-fcolor-diagnostics"});
  step.insert(step.begin() + 2, "-fcolor-diagnostics");
}

}  // namespace

std::optional<Pipeline> parse_pipeline(std::string_view listing, const Invocation& invocation) {
  const Steps steps = parse_steps(listing);
  if (steps.size() < 3) return std::nullopt;
  Pipeline pipeline = {.bundler = steps.end()[-2]};
  read_messages(listing, pipeline);
  for (const Arguments& step : std::span(steps).first(steps.size() - 2)) {
    if (has(step, "-fcuda-is-device")) pipeline.passes.emplace_back();
    if (pipeline.passes.empty() || value_of(step, "-o") == step.end()) return std::nullopt;
    pipeline.passes.back().steps.push_back(step);
  }

  // The bundler's first entry is an empty one for the host.
  const std::vector<std::string> targets = listed(pipeline.bundler, "-target");
  const std::vector<std::string> inputs = listed(pipeline.bundler, "-input");
  const std::vector<std::string> outputs = listed(pipeline.bundler, "-output");
  if (!kb::name_of(pipeline.bundler.front()).starts_with("clang-offload-bundler") ||
      targets.size() != pipeline.passes.size() + 1 || inputs.size() != targets.size() ||
      outputs.size() != 1 || kb::mentions(pipeline.messages, "error")) {
    return std::nullopt;
  }
  for (size_t i = 1; i < targets.size(); ++i) {
    Pass& pass = pipeline.passes[i - 1];
    pass.name = targets[i].substr(targets[i].find("-gfx") + 1);
    if (pass.output() != inputs[i]) return std::nullopt;
  }

  const Arguments& host = steps.back();
  const auto is = [&](const char* flag, const std::string& value) {
    return value_of(host, flag) != host.end() && *value_of(host, flag) == value;
  };
  pipeline.fat_binary = outputs.front();
  if (!has(host, "-emit-obj") || !is("-fcuda-include-gpubinary", pipeline.fat_binary) ||
      !is("-o", invocation.output)) {
    return std::nullopt;
  }
  const auto depfile = invocation.depfile();
  if (depfile ? !is("-dependency-file", depfile->path) : has(host, "-dependency-file"))
    return std::nullopt;
  pipeline.passes.push_back({"host", {host}});
  for (Pass& pass : pipeline.passes) {
    if (!compiles(pass.steps.front(), invocation.source)) return std::nullopt;
    take_out_extras(pass);
  }
  return pipeline;
}

Arguments with_action(Arguments step, const std::string& action, const std::string& output,
                      const Arguments& more_flags) {
  *action_of(step) = action;
  *value_of(step, "-o") = output;
  step.insert(step.end() - 1, more_flags.begin(), more_flags.end());
  return step;
}

bool has_debug_info(const Arguments& step) {
  return std::ranges::any_of(step,
                             [](const auto& flag) { return flag.starts_with("-debug-info"); });
}

}  // namespace aot::cc
