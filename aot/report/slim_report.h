#pragma once

#include <set>
#include <vector>

#include "aot/report/output.h"
#include "slim/package/report.h"

namespace aot {

void print_slim_text(const std::vector<slim::InputReport>& inputs);
// The attributes of an object.
void write_slim_report(Json& json, const std::vector<slim::InputReport>& inputs,
                       const std::set<kb::Gpu>& targets);

}  // namespace aot
