// Candidates are planned, compiled and put together as the rows of a build are. So a trial runs the
// code that a bundle will hold, and the build that follows finds it in the cache.
#pragma once

#include "aot/build/compile.h"
#include "aot/plan/object_planner.h"
#include "aot/plan/project_tables.h"
#include "aot/tuner/candidates.h"

namespace aot {

class CandidateBuilder {
 public:
  CandidateBuilder(const Project& project, const OpSpec& op, const kb::Schema& schema,
                   kb::Target target);

  // Reports each that a candidate's row would have no cell for, and then throws.
  void check_placeholders(kb::Diagnostics& diagnostics) const;

  void add(const Shape& shape, const std::vector<Candidate>& candidates);

  // What cannot be built is reported, and then thrown unless the options say to keep going.
  void build(const CompileOptions& options, kb::Diagnostics& diagnostics);

  bool has_reference() const { return reference_ != nullptr; }

  // Null if it could not be built.
  const Code* code_of(const Shape& shape, const Candidate& candidate) const {
    return candidates_.code_of(shape, candidate.config);
  }
  const Code* reference_for(const Shape& shape) const { return references_.code_of(shape, {}); }

 private:
  // The rows of one op. Shapes share a row where its code does not depend on how they differ.
  struct Rows {
    using Identity = std::pair<std::vector<kb::KeyCell>, std::vector<std::string>>;

    Rows(OpSpec own_spec, kb::Schema schema);
    Identity identity_of(const Shape& shape, const std::vector<std::string>& config) const;
    void add(const Shape& shape, const Candidate& candidate);
    const Code* code_of(const Shape& shape, const std::vector<std::string>& config) const;

    OpSpec spec;
    OpRows op = {spec};
    std::vector<bool> bears_on_code;  // for each key column
    std::map<Identity, size_t> numbers;
    std::map<size_t, Code> codes;
  };

  Plan plan(bool keep_going, kb::Diagnostics& diagnostics);

  const Project& project_;
  kb::Target target_;
  const ReferenceKernel* reference_;
  Rows candidates_;
  Rows references_;
  CompileReport report_;  // holds the cache open
};

}  // namespace aot
