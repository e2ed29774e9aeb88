#pragma once

#include <set>
#include <vector>

#include "slim/package/report.h"

namespace aot {

void print_slim_text(const std::vector<slim::InputReport>& inputs);
void print_slim_json(const std::vector<slim::InputReport>& inputs,
                     const std::set<kb::Gpu>& targets);

}  // namespace aot
