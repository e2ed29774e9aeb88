// An entry is a pickled MLIR module: a host launcher, with the GPU's code in a string.
#include <array>

#include <fmt/core.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/FormatVariadic.h>
#include <llvm/Support/JSON.h>
#include <zlib.h>

#include "bundler/jit/entry.h"
#include "bundler/jit/pickle.h"
#include "support/host/files.h"
#include "support/text.h"
#include "support/utf8.h"

namespace bundler {
namespace {

constexpr uint64_t max_entry_size = 256 << 20;

std::string inflated(kb::Bytes bytes) {
  z_stream stream = {
      .next_in = reinterpret_cast<Bytef*>(const_cast<char*>(std::to_address(bytes.begin()))),
      .avail_in = static_cast<uInt>(bytes.size())};
  std::string text;
  std::array<char, 65536> buffer{};
  int status = inflateInit(&stream);
  while (status == Z_OK && text.size() <= max_entry_size) {
    stream.next_out = reinterpret_cast<Bytef*>(buffer.data());
    stream.avail_out = buffer.size();
    status = inflate(&stream, Z_NO_FLUSH);
    text.append(buffer.data(), buffer.size() - stream.avail_out);
  }
  inflateEnd(&stream);
  if (status == Z_STREAM_END) return text;
  throw kb::Error(status == Z_OK ? fmt::format("its module has more than {} bytes", max_entry_size)
                                 : "its compressed module is damaged");
}

// Takes an MLIR string from `text`, up to its closing quote.
std::string take_string(std::string_view& text) {
  std::string bytes;
  for (uint8_t byte = 0; !text.empty();) {
    if (text.front() == '"') return bytes;
    const bool is_escaped = text.front() == '\\';
    if (is_escaped && text.size() > 2 && llvm::tryGetHexFromNibbles(text[1], text[2], byte)) {
      bytes += static_cast<char>(byte);
      text.remove_prefix(3);
    } else if (!is_escaped || text.starts_with(R"(\\)")) {
      bytes += text.front();
      text.remove_prefix(is_escaped ? 2 : 1);
    } else {
      break;
    }
  }
  throw kb::Error("the code object in its module is damaged");
}

std::string version_beside(const std::filesystem::path& pickle) {
  const std::string text =
      kb::first_bytes(pickle.parent_path().parent_path() / flydsl_version_file, 64);
  return kb::is_utf8(text) ? std::string(kb::trim(text)) : "";
}

std::vector<Object> split_module(const InputFile& pickle, PickledInstance& artifact) {
  const std::string module = artifact.state.contains("ir_zlib")
                                 ? inflated(artifact.state["ir_zlib"].bytes)
                                 : std::string(artifact.state["ir_text"].bytes);
  const std::string entry(artifact.state["entry"].bytes);
  if (!kb::is_utf8(module) || !kb::is_utf8(entry)) throw kb::Error("its module is not UTF-8");
  const std::string stem = pickle.name.substr(0, pickle.name.rfind('.'));

  std::vector<Object> objects;
  llvm::json::Array pieces;
  std::string_view rest = module;
  for (size_t quote = 0; (quote = rest.find(R"("\7FELF)")) != std::string_view::npos;) {
    pieces.emplace_back(std::string(rest.substr(0, quote + 1)));
    rest.remove_prefix(quote + 1);
    objects.push_back(
        jit_object(fmt::format("{}.{}.co", stem, objects.size()), take_string(rest), ""));
  }
  if (objects.empty()) return {};
  pieces.emplace_back(std::string(rest));
  const kb::TargetId target = objects.front().target;
  const llvm::json::Value launcher =
      llvm::json::Object{{"flydsl_version", version_beside(pickle.path)},
                         {"arch", target.str()},
                         {"entry", entry},
                         {"uses_explicit_module", artifact.state["uses_explicit_module"].is_true},
                         {"module", std::move(pieces)}};
  objects.push_back(jit_member(stem + ".launcher", llvm::formatv("{0}", launcher), target));
  return objects;
}

}  // namespace

std::vector<Object> read_flydsl_kernel(const InputFile& pickle, std::vector<kb::Error>& warnings) {
  const std::string bytes = read_entry_file(pickle.path, max_entry_size);
  try {
    PickledInstance artifact = read_pickled_instance(bytes);
    if (artifact.class_name != "flydsl.compiler.jit_executor.CompiledArtifact")
      throw kb::Error("the pickle is of " + kb::quote(artifact.class_name) + ", not of FlyDSL");
    for (const char* need : {"processor_refs", "link_libs", "ktrace_traced"}) {
      if (!artifact.state[need].is_true) continue;
      warnings.emplace_back(
          pickle.path,
          fmt::format("this FlyDSL kernel is left out: it has {}, which a bundle does not hold",
                      need));
      return {};
    }
    std::vector<Object> objects = split_module(pickle, artifact);
    if (objects.empty())
      warnings.emplace_back(pickle.path, "this FlyDSL entry is left out: it has no code object");
    return objects;
  } catch (const kb::Error& error) {
    throw kb::Error(pickle.path, error.what());
  }
}

}  // namespace bundler
