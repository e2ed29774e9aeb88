#include "aot/toolchain/python_modules.h"

#include "aot/cache/fields.h"
#include "support/error.h"
#include "support/host/files.h"
#include "support/host/process.h"
#include "support/host/transcript.h"

namespace aot {
namespace {

constexpr const char* lacks_a_module =
    "import importlib.util, sys\n"
    "tops = (name.partition('.')[0] for name in sys.argv[1:])\n"
    "sys.exit(', '.join(name for name in tops if not importlib.util.find_spec(name)) or 0)";

}  // namespace

std::string lack_of_modules(const std::string& python, const std::vector<std::string>& modules,
                            const std::string& root) {
  if (!kb::find_program(python, root)) return "there is no " + kb::quote(python);
  kb::Arguments probe = {python, "-c", lacks_a_module};
  probe.insert(probe.end(), modules.begin(), modules.end());
  const kb::ProcessResult result = [&] {
    const kb::Unnoted unnoted;  // this process can be asked again
    return kb::Runner(root, std::chrono::minutes(1)).run(probe);
  }();
  std::string lack =
      result.ok() ? "" : kb::printable(python + " lacks " + std::string(kb::trim(result.output)));
  kb::note(kb::Question::modules, python, lack, Fields(modules).bytes());
  return lack;
}

}  // namespace aot
