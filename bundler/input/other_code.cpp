#include "bundler/input/other_code.h"

#include <algorithm>
#include <array>
#include <cstring>

#include <llvm/Support/Endian.h>

#include "bundler/input/code_object.h"

namespace bundler {
namespace {

using namespace std::string_view_literals;

struct Form {
  kb::Bytes prefix;
  std::string_view description;
};

constexpr auto file_forms = std::to_array<Form>({
    {"\x50\xed\x55\xba", "a CUDA fatbin"},
    {"\x10\xff\x10\xad", "an LLVM offload binary"},
    {"BC\xc0\xde", "LLVM bitcode"},
    {"\xde\xc0\x17\x0b", "LLVM bitcode"},
    {"\x03\x02\x23\x07", "SPIR-V"},
    {"\x07\x23\x02\x03", "SPIR-V"},
    {"KPAK", "a kpack archive"},
    {"AKS2", "an AOTriton archive"},
    {"\x89KBND", "a finished bundle"},
    {"!<thin>\n", "a thin archive, which holds only the paths of its members"},
    {"!<arch>\n", "an archive inside an archive"},
});

constexpr auto section_forms = std::to_array<Form>({
    {".nv_fatbin", "a CUDA fatbin"},
    {"__nv_relfatbin", "a CUDA fatbin"},
    {".llvm.offloading", "the LLVM offload binaries of .llvm.offloading"},
    {"__CLANG_OFFLOAD_BUNDLE__", "relocatable device code (-fgpu-rdc), which is not linked yet"},
});

constexpr std::array code_suffixes = {".co"sv,      ".hsaco"sv, ".hipfb"sv, ".cubin"sv, ".fatbin"sv,
                                      ".ptx"sv,     ".spv"sv,   ".bc"sv,    ".kpack"sv, ".aks2"sv,
                                      ".kbundle"sv, ".so"sv,    ".a"sv,     ".o"sv,     ".dll"sv,
                                      ".pyd"sv,     ".whl"sv,   ".tar"sv};
constexpr std::array compressor_suffixes = {".gz"sv, ".xz"sv, ".zst"sv, ".bz2"sv, ".lz4"sv};
constexpr std::array package_suffixes = {".tgz"sv, ".deb"sv, ".rpm"sv, ".conda"sv, ".7z"sv};

constexpr size_t text_header_size = 4096;

bool contains(kb::Bytes bytes, kb::Bytes part) {
  return memmem(bytes.data(), bytes.size(), part.data(), part.size()) != nullptr;
}

bool ends_with_any(std::string_view name, std::span<const std::string_view> suffixes) {
  return std::ranges::any_of(suffixes, [&](auto suffix) { return name.ends_with(suffix); });
}

// "libk.so.1.2" counts as "libk.so".
bool is_named_as_code(std::string_view name) {
  return ends_with_any(name.substr(0, name.find_last_not_of("0123456789.") + 1), code_suffixes);
}

// Calls `test` with the bytes from each occurrence of `magic` on, until it holds.
template <typename Test>
bool any_occurrence(kb::Bytes bytes, kb::Bytes magic, Test test) {
  while (const void* found = memmem(bytes.data(), bytes.size(), magic.data(), magic.size())) {
    bytes.remove_prefix(static_cast<const char*>(found) - bytes.data());
    if (test(bytes)) return true;
    bytes.remove_prefix(1);
  }
  return false;
}

// As .incbin or a generated array puts it there. A program that only reads bundles holds their
// magic numbers too, so each must be followed by a likely header.
bool embeds_code(kb::Bytes bytes) {
  const auto has_entries = [](kb::Bytes bundle) {
    return contains(bundle.substr(0, 256), "-amdgcn-amd-amdhsa-") && bundle[24] != 0 &&
           bundle.substr(25).starts_with("\0\0\0\0\0\0\0"sv);
  };
  const auto is_compressed = [](kb::Bytes bundle) {
    return contains(bundle.substr(0, 36), "\x28\xb5\x2f\xfd") &&
           bundle.substr(5).starts_with("\0\1\0"sv);  // a small version, and zstd's number
  };
  const auto is_fatbin = [](kb::Bytes fatbin) {
    // Its version and its header's size, and the version of its first entry.
    return fatbin.substr(4).starts_with("\1\0\x10\0"sv) && fatbin.size() > 20 &&
           fatbin.substr(17).starts_with("\0\1\1"sv);
  };
  return any_occurrence(bytes, "\177ELF\2\1\1", is_for_gpu) ||
         any_occurrence(bytes, "__CLANG_OFFLOAD_BUNDLE__", has_entries) ||
         any_occurrence(bytes, "CCOB", is_compressed) ||
         any_occurrence(bytes, "\x50\xed\x55\xba", is_fatbin);
}

// Members are deflated, so it goes by the names in the central directory.
bool zip_lists_code(kb::Bytes zip) {
  return any_occurrence(zip, "PK\1\2", [](kb::Bytes record) {
    constexpr size_t size_offset = 28;
    constexpr size_t name_offset = 46;
    constexpr size_t longest_suffix = 32;
    if (record.size() < name_offset) return false;
    const kb::Bytes name =
        record.substr(name_offset, llvm::support::endian::read16le(&record[size_offset]));
    return is_named_as_code(name.substr(name.size() - std::min(name.size(), longest_suffix)));
  });
}

bool has_section(std::span<const HostSection> sections, kb::Bytes prefix) {
  return std::ranges::any_of(
      sections, [&](const HostSection& section) { return section.name.starts_with(prefix); });
}

}  // namespace

std::string_view other_code_in_file(std::string_view name, kb::Bytes bytes) {
  if (ends_with_any(name, package_suffixes)) return "a package, which may hold GPU code";
  if (ends_with_any(name, compressor_suffixes) &&
      is_named_as_code(name.substr(0, name.rfind('.')))) {
    return "a compressed file, which may hold GPU code";
  }
  for (const Form& form : file_forms) {
    if (bytes.starts_with(form.prefix)) return form.description;
  }
  if (bytes.empty()) return "";
  if (is_unlinked(bytes)) return "a GPU object that is not linked yet";
  if (bytes.starts_with("PK\3\4") && zip_lists_code(bytes)) {
    return "a wheel or zip file, which may hold GPU code";
  }
  const kb::Bytes start = bytes.substr(0, text_header_size);
  if (contains(start, "\n.target sm_") && contains(start, ".version ")) return "PTX";
  if (bytes.starts_with("MZ") && embeds_code(bytes)) return "a Windows binary with GPU code";
  constexpr size_t tar_magic_offset = 257;
  if (start.size() > tar_magic_offset && start.substr(tar_magic_offset).starts_with("ustar") &&
      embeds_code(bytes)) {
    return "a tar file with GPU code";
  }
  return "";
}

bool refers_to_kpack(std::span<const HostSection> sections) {
  return has_section(sections, ".rocm_kpack_") ||
         std::ranges::any_of(sections, [](const HostSection& section) {
           return section.name == ".hipFatBinSegment" && section.contents.starts_with("HIPK");
         });
}

std::vector<std::string_view> other_code_in_host(kb::Bytes bytes,
                                                 std::span<const HostSection> sections) {
  std::vector<std::string_view> found;
  for (const Form& form : section_forms) {
    if (has_section(sections, form.prefix)) found.push_back(form.description);
  }
  if (has_section(sections, ".note.kbslim")) {
    found.emplace_back("the code that slim has moved to a bundle");
  }
  if (refers_to_kpack(sections)) {
    found.emplace_back("the kpack archives that its HIPK wrappers point to");
  }
  const auto fatbins = std::ranges::count_if(sections, [](const HostSection& section) {
    return section.name == ".hip_fatbin" && !section.contents.empty();
  });
  if (fatbins > 1) found.emplace_back("each .hip_fatbin section after the first");
  if (fatbins != 0 || !found.empty()) return found;

  if (has_section(sections, ".hipFatBinSegment") || has_section(sections, ".hip_fatbin")) {
    found.emplace_back("HIP code that it points to, but that is not in its .hip_fatbin section");
  } else if (embeds_code(bytes)) {
    found.emplace_back("GPU code that is embedded as data, outside any .hip_fatbin section");
  }
  return found;
}

}  // namespace bundler
