// Damages a bundle in every STRIDE-th place, in process: damage HARM BUNDLE STRIDE. The harm is
// cut, flip, forge for the numbers of the index, or remodel for the models of patches. It prints
// what it tried as JSON, and aborts at the first wrong answer.
#include <algorithm>
#include <cstdio>
#include <cstring>
#include <map>
#include <set>

#include "loader/format/bundle_file.h"
#include "loader/format/v1/layout.h"
#include "support/load.h"
#include "support/mapped_file.h"
#include "tests/fuzz/forgery.h"
#include "tests/fuzz/survey.h"

namespace {

namespace layout = kb::layout;
using kb::load;
using probe::Answer;
using probe::Answers;
using probe::require;

// Where a number lies in the file.
struct Field {
  uint64_t offset;
  uint64_t width;

  auto operator<=>(const Field&) const = default;
};

// Finds every count, base, width and cell of every grid.
class FieldFinder {
 public:
  explicit FieldFinder(kb::Bytes bundle)
      : bundle_(bundle), index_(load<layout::Header>(&bundle.front()).index_offset) {
    using layout::Header;
    fields = {{offsetof(Header, index_offset), 8},
              {offsetof(Header, index_size), 8},
              {offsetof(Header, root), 8}};
    visit(load<Header>(&bundle.front()).root, "root");
  }

  std::set<Field> fields;
  std::vector<Field> models;

 private:
  uint64_t take(uint64_t& offset, uint64_t width) {
    if (width != 0) fields.insert({offset, width});
    uint64_t value = 0;
    std::memcpy(&value, &bundle_[offset], width);
    offset += width;
    return value;
  }

  void visit(uint64_t grid, std::string_view kind) {
    // For each kind of grid, the kind that each column refers to.
    static const std::map<std::string_view, std::vector<std::string_view>> children = {
        {"root",
         {"", "", "leaf", "ops", "leaf", "leaf", "leaf", "leaf", "leaf", "", "", "", "leaf",
          "models"}},
        {"models", {}},
        {"ops", {"", "leaf", "leaf", "steps", "tables"}},
        {"steps", {"", "leaf"}},
        {"tables", {"", "", "leaf", "leaf", "kernels", "leaf", "hash_indexes"}},
        {"kernels", {"", "", "", "leaf"}},
        {"hash_indexes", {"", "", "leaf"}},
        {"leaf", {}}};
    const std::vector<std::string_view>& kinds = children.at(kind);
    uint64_t offset = index_ + grid;
    const uint64_t rows = take(offset, 4);
    std::vector<std::pair<uint64_t, uint64_t>> columns(take(offset, 4));
    for (auto& [base, width] : columns) {
      base = take(offset, 8);
      width = take(offset, 1);
    }
    for (uint64_t cell = 0; cell < rows * columns.size(); ++cell) {
      const size_t column = cell % columns.size();
      const uint64_t value = columns[column].first + take(offset, columns[column].second);
      if (column < kinds.size() && !kinds[column].empty()) visit(value, kinds[column]);
      if (kind != "models") continue;
      if (column == layout::Models::offset) models.push_back({index_ + value, 0});
      if (column == layout::Models::size) models.back().width = value;
    }
  }

  kb::Bytes bundle_;
  uint64_t index_;
};

class Trial {
 public:
  explicit Trial(kb::Bytes bundle)
      : questions_(probe::questions_for(bundle)), right_(probe::survey(bundle, questions_)) {
    require(right_.opened == KB_OK && right_.verified == KB_OK, "the bundle starts out sound");
    // Not from the answers, since no GPU chooses a cubin that has a better one beside it.
    const kb::BundleFile file("", bundle);
    for (uint64_t i = 0; i < file.frames().size(); ++i) packed_.insert(file.frames().read(i));
  }

  // An accident is always noticed, and until then each answer is the right one.
  void accident(kb::Bytes bundle) {
    const Answers answers = survey(bundle);
    require(answers.opened == KB_DAMAGED || answers.verified == KB_DAMAGED, "damage is noticed");
    if (answers.opened != KB_OK) return;
    const auto is_fair = [](const Answer& answer, const Answer& right) {
      return answer == right || answer.status == KB_DAMAGED;
    };
    require(std::ranges::equal(answers.objects, right_.objects, is_fair), "no wrong bytes");
    require(std::ranges::equal(answers.texts, right_.texts, is_fair), "no wrong row");
  }

  // With its checksums made to agree, a changed number may give another sound bundle. Its objects
  // are still the ones that were packed.
  void forgery(std::string bundle) {
    probe::reseal(bundle);
    for (const Answer& object : survey(bundle).objects) {
      require(object.status != KB_OK || packed_.contains(object.text),
              "an object is one that was packed");
    }
  }

  void report() const { std::printf("{\"tried\": %zu, \"refused\": %zu}\n", tried_, refused_); }

 private:
  Answers survey(kb::Bytes bundle) {
    Answers answers = probe::survey(bundle, questions_);
    probe::require_consistent(answers);
    ++tried_;
    if (answers.opened != KB_OK || answers.verified != KB_OK) ++refused_;
    return answers;
  }

  probe::Questions questions_;
  Answers right_;
  std::set<std::string> packed_;
  size_t tried_ = 0;
  size_t refused_ = 0;
};

void forge(kb::Bytes bundle, const Field& field, Trial& trial) {
  uint64_t truth = 0;
  std::memcpy(&truth, &bundle[field.offset], field.width);
  std::set<std::string> lies;
  for (const uint64_t lie : {uint64_t{0}, truth - 1, truth + 1, uint64_t{1} << 30, ~uint64_t{0}}) {
    lies.emplace(reinterpret_cast<const char*>(&lie), field.width);
  }
  lies.erase(std::string(bundle.substr(field.offset, field.width)));
  for (const std::string& lie : lies) {
    trial.forgery(std::string(bundle).replace(field.offset, field.width, lie));
  }
}

}  // namespace

int main(int count, char** arguments) {
  require(count == 4, "the arguments are a harm, a bundle and a stride");
  const size_t stride = std::stoul(arguments[3]);
  const std::string_view harm = arguments[1];
  const kb::MappedFile file(arguments[2]);
  const kb::Bytes bundle = file.bytes();
  Trial trial(bundle);
  for (size_t at = 0; at < bundle.size(); at += stride) {
    if (harm == "cut") trial.accident(bundle.substr(0, at));
    if (harm == "flip") {
      std::string flipped(bundle);
      flipped[at] = static_cast<char>(flipped[at] ^ (1 << at % 8));
      trial.accident(flipped);
    }
  }
  if (harm == "forge") {
    size_t number = 0;
    for (const Field& field : FieldFinder(bundle).fields) {
      if (number++ % stride == 0) forge(bundle, field, trial);
    }
  }
  if (harm == "remodel") {
    for (const Field& model : FieldFinder(bundle).models) {
      for (size_t at = 0; at < model.width; at += stride)
        forge(bundle, {model.offset + at, 1}, trial);
    }
  }
  trial.report();
}
