#include "aot/cli/flags/project_flags.h"

namespace aot {

std::vector<Option> project_flags(ProjectFlags& flags) {
  return {
      {.names = "--preset",
       .value = &flags.preset,
       .help = "A ready manifest, in place of your own",
       .choices = {"aiter", "builtin"}},
      {"--root", &flags.root, "Where the manifest's paths start", "DIR"},
      {"--targets", &flags.targets, "Such as \"gfx942:304;gfx950:256\", native or all", "T"},
      {"--profile", &flags.profile, "Only this profile's ops; PREBUILD_KERNELS sets it too", "P"},
      {"--overlay", &flags.overlays,
       "Your own tables, which win over the project's; may be repeated", "[OP=]PATH"},
      {"--strict", &flags.strict,
       "Fail on whatever may have lost or changed a row, and on a target with no tuned rows"},
  };
}

}  // namespace aot
