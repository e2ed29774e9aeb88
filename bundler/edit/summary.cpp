#include "bundler/edit/summary.h"

#include "bundler/edit/prune.h"
#include "bundler/input/reader.h"
#include "support/error.h"
#include "support/host/parallel.h"

namespace bundler {

Summary summarize(const kb::BundleFile& file, unsigned threads) {
  Summary summary = {.tables = read_tables(file)};
  std::map<uint64_t, size_t> first_users;  // of each frame
  file.objects().for_each([&](const kb::ObjectEntry& object) {
    const kb::FrameEntry frame = file.frames().entry(object.frame);
    const bool is_first = first_users.try_emplace(object.frame, summary.objects.size()).second;
    summary.objects.push_back({object, frame.size, is_first ? frame.stored.size() : 0});
  });

  const std::vector<std::pair<uint64_t, size_t>> frames(first_users.begin(), first_users.end());
  kb::parallel_for(frames.size(), threads, [&](size_t i) {
    ObjectSummary& object = summary.objects[frames[i].second];
    object.info = inspect_code_object(file.frames().read(object.entry.frame),
                                      file.path() + ": " + kb::quote(object.entry.name));
  });
  for (ObjectSummary& object : summary.objects) {
    object.info = summary.objects[first_users[object.entry.frame]].info;
    summary.by_arch[object.entry.target].add(object.bytes, object.stored_bytes);
    if (!object.info.producer.empty()) ++summary.toolchains[object.info.producer];
  }

  if (file.members() != nullptr) {
    file.members()->for_each([&](const kb::ObjectEntry& member) {
      const kb::FrameEntry frame = file.frames().entry(member.frame);
      const bool is_first = first_users.try_emplace(member.frame).second;
      summary.members.push_back({member, frame.size, is_first ? frame.stored.size() : 0});
    });
  }

  ObjectUsers users(summary.tables);
  for (const ObjectSummary& object : summary.objects) {
    users.add_object(object.entry.name, object.entry.target);
  }
  for (const kb::Target& target : summary.tables.targets) {
    Amount& amount = summary.by_target[target];
    for (const ObjectSummary& object : summary.objects) {
      if (users.needs(target, object.entry.name, object.entry.target, object.entry.is_listed)) {
        amount.add(object.bytes, object.stored_bytes);
      }
    }
  }
  return summary;
}

}  // namespace bundler
