// Finds the quickest tile of a built-in GEMM for each shape, on the active GPU.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "aot/build/compile.h"
#include "aot/manifest/project.h"
#include "aot/tuner/gemm_trial.h"

namespace aot {

struct Tuned {
  Shape shape;
  std::string kernel;
  double us = 0;
  std::optional<double> default_us;  // of the op's default kernel, unless that was left out
};

struct TuneRequest {
  const Project& project;
  std::string op;  // gemm_a8w8 or gemm_bf16
  kb::Target target;
  std::vector<Shape> shapes;
  std::vector<std::string> kernels;  // to try beside the default; none stands for the usual ones
  CompileOptions compile;
  kb::Diagnostics& diagnostics;
};

// Warns of each kernel whose result is wrong. With `keep_going`, it leaves out a kernel that does
// not compile and a shape that cannot be run; otherwise those are thrown.
std::vector<Tuned> tune(const TuneRequest& request,
                        const std::function<void(const Tuned&)>& on_tuned);

}  // namespace aot
