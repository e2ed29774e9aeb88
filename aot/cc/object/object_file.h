// An object file as a compiler wrote it, to read and to make small changes to.
#pragma once

#include <elf.h>

#include <functional>
#include <string>
#include <vector>

#include "support/mapped_file.h"

namespace aot::cc {

class ObjectFile {
 public:
  struct Section {
    std::string name;
    Elf64_Shdr header;
    std::string contents;
  };

  // Throws unless it is a 64-bit little-endian ELF file.
  explicit ObjectFile(kb::Bytes bytes);

  std::vector<Section>& sections() { return sections_; }

  // `visit` may change the symbol and its name.
  void for_each_symbol(const std::function<void(std::string& name, Elf64_Sym&)>& visit);

  // The sections keep their order, and are laid out as LLVM's assembler does.
  std::string bytes() const;

 private:
  Elf64_Ehdr header_;
  std::vector<Section> sections_;
};

}  // namespace aot::cc
