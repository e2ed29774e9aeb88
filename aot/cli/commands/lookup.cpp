#include <algorithm>
#include <memory>

#include <fmt/core.h>

#include "aot/cli/commands/commands.h"
#include "aot/plan/targets.h"
#include "aot/report/answer.h"
#include "aot/report/output.h"
#include "aot/triage/replacements.h"
#include "aot/triage/sources.h"
#include "support/text.h"

namespace aot {
namespace {

struct LookupFlags {
  std::string path;
  std::string python = "python3";
  std::string target = "native";
  std::string op;
  std::optional<std::string> fallback;
  std::vector<std::string> cells;
  bool json = false;
};

// Takes the further bundles from the front of the cells.
Sources open_sources(LookupFlags& flags) {
  const auto first_cell = std::ranges::find_if(flags.cells, [](const std::string& word) {
    return kb::mentions(word, "=") && !word.ends_with(".kbundle") && !word.ends_with(".whl");
  });
  std::vector<std::string> words = {flags.path};
  words.insert(words.end(), flags.cells.begin(), first_cell);
  flags.cells.erase(flags.cells.begin(), first_cell);
  try {
    return {words, flags.python};
  } catch (const kb::Error& error) {
    if (error.place() == flags.path || std::ranges::count(words, error.place()) == 0) throw;
    throw kb::UsageError(fmt::format("{} is not COLUMN=VALUE, nor a bundle: {}",
                                     kb::quote(error.place()), error.cause()));
  }
}

kb::ShownKey read_key(const LookupFlags& flags, const kb::Schema& schema,
                      kb::Diagnostics& diagnostics) {
  const std::string key_names = kb::join(schema.key, ", ", &kb::KeyColumn::name);
  std::map<std::string, std::string> given;
  for (const std::string& cell : flags.cells) {
    const size_t equals = cell.find('=');
    if (equals == std::string::npos) throw kb::UsageError(kb::quote(cell) + " is not COLUMN=VALUE");
    if (!given.try_emplace(kb::to_lower(cell.substr(0, equals)), cell.substr(equals + 1)).second) {
      throw kb::UsageError(kb::quote(cell.substr(0, equals)) + " is given twice");
    }
  }
  kb::ShownKey key;
  for (const kb::KeyColumn& column : schema.key) {
    const auto entry = given.extract(kb::to_lower(column.name));
    if (!entry) {
      throw kb::UsageError(
          fmt::format("give {}=VALUE; the key of {} is {}", column.name, flags.op, key_names));
    }
    key.push_back(entry.mapped());
  }
  for (const auto& [name, value] : given) {
    const std::string problem = fmt::format("{} is not in the key of {}, which is {}",
                                            kb::quote(name), flags.op, key_names);
    // A line of AITER's lists of shapes may hold more than the key.
    const auto is_named = [&, &name = name](const auto& column) {
      return kb::equal_ignoring_case(column, name);
    };
    if (std::ranges::none_of(schema.config, is_named)) throw kb::UsageError(problem);
    diagnostics.warning("", problem);
  }
  return key;
}

void write_answer(Json& json, const LookupAnswer& answer, const kb::Schema& schema) {
  const auto nullable = [](const std::string& text) {
    return text.empty() ? llvm::json::Value(nullptr) : llvm::json::Value(json_text(text));
  };
  const auto write_pairs = [&](const auto& pairs) {
    for (const auto& [name, value] : pairs) json.attribute(json_text(name), json_text(value));
  };
  json.attribute("match", name_of(answer.match));
  json.attribute("target", answer.target.str());
  if (!answer.bundle.empty()) json.attribute("bundle", json_text(answer.bundle));
  if (answer.match == KB_MATCH_BORROWED) json.attribute("borrowed_from", answer.tuned_for.str());
  if (answer.match == KB_MATCH_NONE || answer.match == KB_MATCH_DEFAULT) {
    json.attribute("row", nullptr);
  } else {
    json.attributeObject("row", [&] { write_pairs(answer.cells); });
  }
  json_objects(json, "kernels", answer.kernels, [&](const LookupAnswer::Kernel& kernel) {
    json.attribute("name", json_text(kernel.name));
    json.attribute("object", nullable(kernel.object));
    if (!kernel.unit_objects.empty()) {
      json.attributeArray("objects", [&] {
        for (const std::string& object : kernel.unit_objects) json.value(json_text(object));
      });
    }
    json.attribute("arch", json_text(kernel.arch));
    if (!kernel.bundle.empty()) json.attribute("bundle", json_text(kernel.bundle));
    if (!kernel.settings.empty())
      json.attributeObject("settings", [&] { write_pairs(kernel.settings); });
  });
  if (answer.match == KB_MATCH_EXACT || answer.match == KB_MATCH_ROUNDED) return;
  json_objects(json, "tried", answer.tried,
               [&](const kb::ShownKey& key) { write_key(json, schema, key); });
  json.attributeArray("bundle_targets", [&] {
    for (const std::string& target : answer.bundle_targets) json.value(json_text(target));
  });
  json.attributeArray("held_by", [&] {
    for (const kb::Target& target : answer.held_by) json.value(json_text(target.str()));
  });
}

void print_answer(const LookupAnswer& answer) {
  const auto pairs = [](const auto& items) {
    return kb::join(items, " ", [](const auto& item) { return item.first + "=" + item.second; });
  };
  std::vector<std::vector<std::string>> lines = {
      {"match",
       fmt::format("{} on {}{}", name_of(answer.match), answer.target.str(),
                   answer.match == KB_MATCH_BORROWED ? ", from " + answer.tuned_for.str() : "")}};
  if (!answer.bundle.empty()) lines.push_back({"bundle", answer.bundle});
  if (!answer.cells.empty()) lines.push_back({"row", pairs(answer.cells)});
  for (const LookupAnswer::Kernel& kernel : answer.kernels) {
    const std::string origin = !kernel.unit_objects.empty() ? "a unit"
                               : kernel.object.empty()      ? "external"
                                                            : "in " + kernel.object;
    lines.push_back({"kernel", kernel.name + ", " + origin});
    if (!kernel.bundle.empty()) lines.push_back({"code", kernel.bundle});
    for (const std::string& object : kernel.unit_objects) lines.push_back({"object", object});
    if (!kernel.settings.empty()) lines.push_back({"settings", pairs(kernel.settings)});
  }
  print_columns(lines);
}

// Says which of several bundles the row and each kernel's code come from.
void add_origins(LookupAnswer& answer, const Sources& sources, const kb::SearchPath& path,
                 const kb::Gpu& gpu, const std::string& op,
                 const std::function<LookupAnswer(kb::Bundle&)>& ask,
                 kb::Diagnostics& diagnostics) {
  for (size_t i = 0; answer.bundle.empty() && i < sources.size(); ++i) {
    if (!path.files()[i]->find_op(op)) continue;
    const LookupAnswer alone = ask(*sources.open(i, 1));
    if (alone.match == answer.match && alone.tuned_for == answer.tuned_for)
      answer.bundle = path.files()[i]->path();
  }
  const std::vector<Replacement> replacements = find_replacements(path);
  for (LookupAnswer::Kernel& kernel : answer.kernels) {
    if (const auto* file = holder_of(path, gpu, kernel.object, kernel.symbol))
      kernel.bundle = file->path();
    for (const Replacement& it : replacements) {
      if (std::tie(it.op, it.kernel, it.overlay, it.target.arch) ==
          std::tie(op, kernel.name, kernel.bundle, answer.tuned_for.arch))
        diagnostics.warning("", it.str());
    }
  }
}

Exit lookup(LookupFlags flags, kb::Diagnostics& diagnostics) {
  const kb::Gpu gpu = parse_one_gpu(flags.target, diagnostics);
  const Sources sources = open_sources(flags);
  const std::unique_ptr<kb::Bundle> bundle = sources.open();
  const kb::Schema schema = bundle->path().find_schema(flags.op);
  const kb::ShownKey key = read_key(flags, schema, diagnostics);
  const auto ask = [&](kb::Bundle& asked) {
    try {
      return look_up(asked, flags.op, gpu, flags.fallback ? KB_BORROW_NEAREST : 0, key);
    } catch (const kb::Error& error) {
      if (error.status() == KB_INVALID_ARGUMENT) throw kb::UsageError(error.what());
      throw;
    }
  };
  LookupAnswer answer = ask(*bundle);
  if (sources.size() > 1 && answer.match != KB_MATCH_NONE)
    add_origins(answer, sources, bundle->path(), gpu, flags.op, ask, diagnostics);

  if (flags.json) {
    print_json([&](Json& json) { json.object([&] { write_answer(json, answer, schema); }); });
  } else {
    print_answer(answer);
  }
  if (answer.match == KB_MATCH_NONE || answer.match == KB_MATCH_DEFAULT) {
    std::fflush(stdout);
    const std::string cure = sources.cure_for(gpu.id.arch);
    diagnostics.note(answer.explanation + (cure.empty() ? "" : "; " + cure) +
                     (answer.held_by.empty() ? "" : "; --fallback nearest would borrow it"));
  }
  return answer.match == KB_MATCH_NONE ? Exit::not_found : Exit::done;
}

}  // namespace

Command lookup_command() {
  const auto flags = std::make_shared<LookupFlags>();
  return {
      .name = "lookup",
      .summary = "Show the row and the kernels that a shape gets on a target, or why it gets none",
      .examples = {"lookup builtin.kbundle --target gfx942:304 --op gemm_a8w8 M=120 N=4096 K=4096",
                   "lookup builtin.kbundle --target gfx942:228 --op gemm_bf16 --fallback nearest "
                   "M=16 N=4096 K=4096"},
      .options = {{.names = "FILE",
                   .value = &flags->path,
                   .help = "A bundle, a wheel or an installed name; or several, the overlay first",
                   .required = true},
                  {"KEY", &flags->cells, "A value for each key column", "COLUMN=VALUE"},
                  {"--target", &flags->target, "Such as gfx942:304; by default the active GPU",
                   "T"},
                  {"--op", &flags->op, "The op", "OP", true},
                  {.names = "--fallback",
                   .value = &flags->fallback,
                   .help = "On a miss, borrow from the arch's nearest CU count",
                   .choices = {"nearest"}},
                  python_option(flags->python),
                  json_option(flags->json)},
      .run = [flags](kb::Diagnostics& diagnostics) { return lookup(*flags, diagnostics); }};
}

}  // namespace aot
