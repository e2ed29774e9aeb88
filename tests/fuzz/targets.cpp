// A libFuzzer target for each parser of this project: fuzz --target=NAME [FLAGS] [CORPUS].
// Any bytes may give a kb::Error. Any other exception is a finding, as is a broken property.
#include "aot/plan/targets.h"

#include <elf.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <map>
#include <string>

#include <llvm/Support/JSON.h>

#include "aot/cache/depfile.h"
#include "aot/cache/fields.h"
#include "aot/cache/includes.h"
#include "aot/cache/probes.h"
#include "aot/manifest/pattern.h"
#include "aot/stubs/identifiers.h"
#include "bundler/input/code_object.h"
#include "bundler/input/file_scanner.h"
#include "bundler/input/offload_bundle.h"
#include "bundler/jit/pickle.h"
#include "bundler/patch/encoder.h"
#include "loader/format/patch/decoder.h"
#include "loader/gpu/amdgpu_image.h"
#include "loader/gpu/cubin.h"
#include "loader/gpu/mangling.h"
#include "loader/gpu/variables.h"
#include "slim/library/slim_file.h"
#include "support/checksum.h"
#include "support/error.h"
#include "support/host/identifier.h"
#include "support/load.h"
#include "support/text.h"
#include "tests/fuzz/forgery.h"
#include "tests/fuzz/survey.h"
#include "tuning/csv/cells.h"

namespace {

using probe::require;

template <typename Parse>
void attempt(Parse parse) {
  try {
    parse();
  } catch (const kb::Error& error) {
    require(!error.cause().empty(), "an error gives its cause");
  }
}

void survey(kb::Bytes bytes) {
  probe::require_consistent(probe::survey(bytes, probe::questions_for(bytes)));
}

void fuzz_bundle(kb::Bytes bytes) {
  survey(bytes);
  std::string sealed(bytes);
  probe::reseal(sealed);
  if (sealed != bytes) survey(sealed);
}

// Three 16-bit sizes, for a model, a base and an object; then the model, the base and a patch. Each
// has memory of its own, so that ASan sees a step outside it.
void fuzz_patch(kb::Bytes bytes) {
  const auto take = [&](size_t size) {
    const kb::Bytes part = bytes.substr(0, size);
    bytes.remove_prefix(part.size());
    return std::vector(part.begin(), part.end());
  };
  if (bytes.size() < 6) return;
  const auto sizes = kb::load<std::array<uint16_t, 3>>(take(6).data());
  const std::vector stored_model = take(sizes[0]);
  const std::vector base = take(sizes[1]);
  const auto model = kb::patch::read_model({stored_model.data(), stored_model.size()});
  if (!model) return;
  const auto decode = [&](char filler) {
    std::vector<char> padded(bytes.size() + 2 * kb::patch::read_margin);
    const char* const end = std::ranges::copy(bytes, &padded[kb::patch::read_margin]).out;
    std::vector<char> out(sizes[2], filler);
    const bool is_whole =
        kb::patch::decode(*model, {end - bytes.size(), end}, {base.data(), base.size()}, out);
    return is_whole ? std::optional(out) : std::nullopt;
  };
  require(decode(0) == decode(1), "nothing that was in the buffer shows in the object");
}

// The first byte picks the word, and where the base ends and the object starts.
void fuzz_patch_encoder(kb::Bytes bytes) {
  if (bytes.empty()) return;
  const auto choice = static_cast<uint8_t>(bytes.front());
  const size_t middle = bytes.size() * choice / 256;
  const std::vector base(bytes.begin(), bytes.begin() + middle);
  const bundler::patch::Pair pair = {bytes.substr(middle), {base.data(), base.size()}};
  const bundler::patch::Corpus corpus = {
      choice % 2 == 0 ? kb::patch::amdgpu_word : kb::patch::cubin_word,
      {pair.object.size()},
      [&](size_t, const auto& use) { use(pair); }};
  // It throws unless the patch decodes to the object.
  bundler::patch::Encoder(corpus, {.depth = 4, .paths = 3}, 1).encode(pair);
}

// All that `pack` does with one file.
void scan(kb::Bytes bytes) {
  const auto require_inside = [&](kb::Bytes part) {
    require(part.data() >= bytes.data() && part.size() <= size_t(bytes.end() - part.data()),
            "a part lies in its file");
  };
  const bundler::ScannedFile file =
      bundler::scan_file({"k", "k", /*must_hold_code=*/bytes.size() % 2 == 0}, bytes, {},
                         std::make_shared<bundler::Spool>(), require_inside);
  for (const bundler::Object& object : file.objects) {
    require(file.holds_code && kb::find_arch(object.target.arch) != nullptr, "its arch is known");
  }
  for (const kb::Error& warning : file.warnings) {
    require(kb::printable(warning.what()) == warning.what(), "a message has no control character");
  }
}

void fuzz_offload_bundle(kb::Bytes bytes) {
  constexpr uint64_t allowance = 1 << 16;  // the usual one is too slow to fuzz
  bundler::ExpansionBudget budget(allowance);
  uint64_t expanded = 0;
  const bundler::OffloadBundle bundle =
      bundler::read_offload_bundle(bytes, budget, [&](kb::Bytes piece) {
        expanded += piece.size();
        require(expanded <= allowance + bytes.size() * bundler::ExpansionBudget::max_ratio,
                "it expands within the limit");
      });
  require(bundle.stored_size > 0 && bundle.stored_size <= bytes.size(), "it lies in its file");
  const uint64_t room = bundle.is_compressed ? expanded : bundle.stored_size;
  for (const bundler::OffloadEntry& entry : bundle.entries) {
    require(entry.offset <= room && entry.size <= room - entry.offset, "an entry lies in it");
  }
  uint64_t copied = 0;
  for (const auto& [id, object] : bundler::unbundle(bytes)) copied += object.size();
  require(copied <= 2 * room, "the objects are bounded by the bundle");
  scan(bytes);
}

void inspect(kb::Bytes bytes) {
  const bundler::CodeObjectInfo info = bundler::inspect_code_object(bytes, "k");
  const bundler::CodeObjectInfo skimmed = bundler::skim_code_object(bytes, "k");
  constexpr auto symbol = &bundler::KernelInfo::symbol;
  require(info.target == skimmed.target &&
              std::ranges::equal(info.kernels, skimmed.kernels, {}, symbol, symbol),
          "a skim finds the same kernels");
  require(std::ranges::is_sorted(info.kernels, {}, symbol), "the kernels are sorted");
  require(kb::join(info.kernels, "", symbol).size() <= 4 * bytes.size(),
          "the names are bounded by the object");
  bundler::check_loadable(bytes, info, "k");
}

void fuzz_elf(kb::Bytes bytes) {
  attempt([&] { inspect(bytes); });
  scan(bytes);
}

// The input is the note of a gfx942 object that exports the kernels a and b. It comes last, so that
// ASan sees a read past its end.
void fuzz_kernel_metadata(kb::Bytes metadata) {
  struct Start {
    Elf64_Ehdr header;
    std::array<Elf64_Shdr, 3> sections;
    std::array<Elf64_Sym, 2> symbols;
    std::array<char, 12> names;
    Elf64_Nhdr note;
    std::array<char, 8> owner;
  };
  const auto size = static_cast<uint32_t>(metadata.size());
  const Start start = {
      {.e_ident = {0x7f, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT, 64, 3},
       .e_type = ET_DYN,
       .e_machine = EM_AMDGPU,
       .e_shoff = offsetof(Start, sections),
       .e_flags = 0x4c,
       .e_shentsize = sizeof(Elf64_Shdr),
       .e_shnum = 3},
      {{{.sh_type = SHT_STRTAB, .sh_offset = offsetof(Start, names), .sh_size = sizeof start.names},
        {.sh_type = SHT_DYNSYM,
         .sh_offset = offsetof(Start, symbols),
         .sh_size = sizeof start.symbols},
        {.sh_type = SHT_NOTE,
         .sh_offset = offsetof(Start, note),
         .sh_size = sizeof(Start) - offsetof(Start, note) + size}}},
      {{{.st_name = 0, .st_shndx = 1}, {.st_name = 5, .st_shndx = 1}}},
      {"a.kd\0b.kd"},
      {.n_namesz = 7, .n_descsz = size, .n_type = 32},
      {"AMDGPU"}};
  const std::string object =
      std::string(reinterpret_cast<const char*>(&start), sizeof start).append(metadata);
  const std::vector<char> exact(object.begin(), object.end());
  const kb::Bytes bytes(exact.data(), exact.size());
  try {
    require(bundler::skim_code_object(bytes, "k").kernels.size() == 2, "it has two kernels");
  } catch (const kb::Error&) {
    require(false, "only the metadata can be damaged");
  }
  inspect(bytes);
}

void check_signature(const kb::Signature& kernel) {
  for (const kb_parameter& parameter : kernel.parameters) {
    require(uint64_t{parameter.offset} + parameter.size <= kernel.packed_size,
            "a parameter lies in the buffer that a launch fills");
  }
}

// The first byte is the number of parameters, and the rest a symbol.
void fuzz_symbol(kb::Bytes bytes) {
  if (bytes.empty()) return;
  kb::Signature kernel = {std::string(bytes.substr(1))};
  kernel.parameters.resize(bytes.front() & 15, {.size = 8});
  const kb::Prototype prototype = kb::read_prototype(kernel);
  require(prototype.parameters.size() == kernel.parameters.size(), "each parameter has a type");
  const std::string name = kb::join(prototype.words, " ");
  require(name.size() <= 20 * bytes.size(), "the name is bounded by the symbol");
  require(kb::is_identifier(aot::stubs::to_identifier(name)), "a stub's name is an identifier");
  require(kb::source_name(kernel.symbol).size() <= 2 * bytes.size(), "a variable's name is too");
}

void fuzz_code_object(kb::Bytes bytes) {
  attempt([&] {
    require(kb::join(kb::read_variables(bytes), "").size() <= 4 * bytes.size(),
            "the variables' names are bounded by the object");
  });
  if (kb::is_cubin(bytes)) {
    const kb::Cubin cubin = kb::read_cubin(bytes);
    cubin.toolkit_major();
    for (const kb::Cubin::Kernel& kernel : cubin.kernels) check_signature(kernel.signature);
  } else {
    std::ranges::for_each(kb::read_amdgpu_kernels(bytes), check_signature);
  }
}

void read_cell(const tuning::CellReader& reader, std::string_view cell, size_t choice) {
  using kb::ColumnType;
  constexpr auto types = std::to_array<std::optional<ColumnType>>(
      {std::nullopt, ColumnType::integer, ColumnType::text, ColumnType::boolean});
  const std::optional<ColumnType> type = types[choice % types.size()];
  attempt([&] { reader.key(cell, "M", type); });
  reader.ambiguity(cell, "M", type);
  attempt([&] { require(reader.time(cell, "us") > 0, "a time is positive"); });
  attempt(
      [&] { require(llvm::json::isUTF8(reader.setting(cell, "x", type)), "a setting is text"); });
}

void fuzz_csv(kb::Bytes bytes) {
  const std::vector<std::string> required = {"M", "N"};
  const std::vector<std::string> measurements = {"us"};
  kb::Diagnostics diagnostics([](kb::Severity, const kb::Error& message) {
    require(kb::printable(message.what()) == message.what(), "a message has no control character");
  });
  const tuning::Csv csv(bytes, "t.csv", required, diagnostics);
  if (csv.header().empty()) return;  // an empty file
  require(csv.find_column("m") && csv.find_column("n"), "the header has the required columns");
  csv.warn_of_shifted_cells(diagnostics);
  const tuning::CellReader reader(csv, measurements);
  size_t cells = 0;
  uint32_t line = 0;
  for (const tuning::Csv::Record& record : csv.records()) {
    require(record.line > std::exchange(line, record.line), "the lines are in order");
    for (const std::string_view cell : csv.cells(record)) {
      require(cell.find('\0') == std::string_view::npos, "a cell has no NUL");
      if (++cells <= 12) read_cell(reader, cell, cells + bytes.size());
    }
  }
}

void fuzz_target_list(kb::Bytes bytes) {
  // It would ask the machine for its GPU.
  if (kb::to_lower(bytes).find("native") != std::string::npos) return;
  kb::Diagnostics diagnostics([](kb::Severity, const kb::Error&) {});
  attempt([&] { kb::suitability({"sm_90a"}, kb::parse_any_gpu(bytes).id); });
  attempt([&] {
    for (const kb::Gpu& gpu : aot::parse_gpu_list(std::string(bytes), diagnostics)) {
      require(kb::parse_gpu(gpu.str()) == gpu, "a GPU reads back as it is written");
    }
  });
  const std::set<kb::Target> targets =
      aot::parse_target_list(bytes, "--targets", diagnostics).targets;
  if (targets.empty()) return;
  const std::string written = kb::join(targets, ";", &kb::Target::str);
  require(aot::parse_target_list(written, "--targets", diagnostics).targets == targets,
          "a list reads back as it is written");
}

// As clang writes a path for make.
std::string escaped(std::string_view path) {
  std::string text;
  for (size_t i = 0; i < path.size(); ++i) {
    if (path[i] == ' ') {
      for (size_t j = i; j > 0 && path[j - 1] == '\\'; --j) text += '\\';
    }
    if (path[i] == ' ' || path[i] == '#') text += '\\';
    if (path[i] == '$') text += '$';
    text += path[i];
  }
  return text;
}

// The other text that the cache reads shares this target.
void fuzz_depfile(kb::Bytes bytes) {
  for (const std::string& path : aot::parse_depfile(bytes)) require(!path.empty(), "it is a path");
  // Make has no way to write these.
  if (!bytes.empty() && bytes.find_first_of("\n\r") == kb::Bytes::npos && !bytes.ends_with('\\')) {
    const std::string rule = "k.o: a.h \\\n  " + escaped(bytes) + " z.h\n";
    require(aot::parse_depfile(rule) == std::vector<std::string>{"a.h", std::string(bytes), "z.h"},
            "a path reads back as it is written, or else the cache would not watch that file");
  }
  require(aot::leading_includes(bytes).size() <= aot::includes_in(bytes).size(),
          "the leading includes are some of the includes");
  const std::vector<std::string> texts = {std::string(bytes)};
  aot::probes_in(texts);
  aot::has_assembler_include(aot::as_definitions(texts) + texts[0]);
  aot::FieldReader record(bytes);
  record.list();
  record.pairs();
  aot::Pattern(bytes, aot::Pattern::Use::text, "aot.toml").fill([](auto& name) { return name; });
}

void fuzz_slim(kb::Bytes bytes) {
  static const int file = memfd_create("library", 0);
  require(ftruncate(file, 0) == 0 &&
              pwrite(file, std::to_address(bytes.begin()), bytes.size(), 0) == std::ssize(bytes),
          "the input is in a file");
  attempt([&] { slim::note_of(bytes); });
  for (const auto mode : {slim::ModeFlag::automatic, slim::ModeFlag::prune}) {
    const slim::Request request = {{{{"gfx90a"}}, {{"sm_90"}}}, mode};
    auto plan = slim::plan_file("/proc/self/fd/" + std::to_string(file), request, {});
    if (!plan) return;
    slim::SlimFile(std::move(*plan), "k")
        .write({.folders = {"."}}, [&](uint64_t offset, kb::Bytes part) {
          require(offset + part.size() < 1000 * bytes.size(), "the output is bounded by the input");
          kb::checksum(part);
        });
  }
}

void fuzz_pickle(kb::Bytes bytes) {
  for (const auto& [name, field] : bundler::read_pickled_instance(bytes).state) {
    require(field.bytes.empty() || kb::mentions(bytes, field.bytes), "a field lies in its pickle");
  }
}

void (*target)(kb::Bytes) = nullptr;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): libFuzzer chose these names.
extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  const std::map<std::string_view, decltype(target)> targets = {
      {"--target=bundle", fuzz_bundle},
      {"--target=patch", fuzz_patch},
      {"--target=patch_encoder", fuzz_patch_encoder},
      {"--target=offload_bundle", fuzz_offload_bundle},
      {"--target=code_object", fuzz_code_object},
      {"--target=symbol", fuzz_symbol},
      {"--target=csv", fuzz_csv},
      {"--target=target_list", fuzz_target_list},
      {"--target=depfile", fuzz_depfile},
      {"--target=pickle", fuzz_pickle},
      {"--target=slim", fuzz_slim},
      {"--target=elf", fuzz_elf},
      {"--target=kernel_metadata", fuzz_kernel_metadata}};
  require(*count > 1 && targets.contains((*arguments)[1]), "the first argument names a target");
  target = targets.at((*arguments)[1]);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  attempt([&] { target({data, size}); });
  return 0;
}
// NOLINTEND(readability-identifier-naming)
