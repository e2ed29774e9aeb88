// The device globals of the fake HIP's and CUDA's modules. A copy to or from one takes place only
// when its stream is awaited, so a caller that does not wait sees none.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace fake {

class Globals {
 public:
  // They start as zeros. `table` is the type of the section of symbols that the runtime reads.
  Globals(std::string_view image, unsigned table);

  // As hipModuleGetGlobal and cuModuleGetGlobal.
  int find(void** address, size_t* size, const char* symbol);

  std::string_view bytes_of(const std::string& symbol) const { return memory_.at(symbol); }

 private:
  std::map<std::string, std::string> memory_;
};

}  // namespace fake
