// From a manifest's declared arguments and grid to those of one launch. Each call throws an Error
// at the place of what it cannot work out.
#pragma once

#include "aot/manifest/tune.h"
#include "aot/tuner/gpu/workload.h"

namespace aot {

const ElementType& type_of(const ArgumentSpec& argument, const Scope& scope);

// The same in every run, for the same declaration and shape.
std::vector<Array> make_arrays(const LaunchSpec& spec, const Scope& scope);

long double number_of(const ArgumentSpec& argument, const Scope& scope);

// As Launch::arguments has them.
std::vector<std::string> make_arguments(const LaunchSpec& spec, const Scope& scope);

kb_launch_config make_config(const GridSpec& spec, const Scope& scope);

}  // namespace aot
