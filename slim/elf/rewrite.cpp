// The segment that held the range is split around it, which takes another program header. The table
// of those stays where it is, as strip and old kernels want, and what is in its way moves: notes
// just far enough, since a core dump has the build ID only if it is in the first page, and the
// dynamic loader's tables to a new segment at the end. That segment has all that is new, too.
#include "slim/elf/rewrite.h"

#include <algorithm>
#include <array>

#include "support/load.h"

namespace slim {
namespace {

constexpr uint64_t page_size = 4096;
constexpr uint64_t new_segments = 3;    // the split, the tail and the note
constexpr uint64_t spare_segments = 8;  // patchelf takes the room for its own unchecked

// They are found through these tags alone, so they can lie anywhere.
constexpr auto movable_types = std::to_array<uint32_t>(
    {SHT_HASH, SHT_GNU_HASH, SHT_DYNSYM, SHT_STRTAB, SHT_GNU_versym, SHT_GNU_verdef,
     SHT_GNU_verneed, SHT_RELA, packed_relocations, SHT_DYNAMIC});
constexpr auto table_tags =
    std::to_array<int64_t>({DT_HASH, DT_GNU_HASH, DT_SYMTAB, DT_STRTAB, DT_VERSYM, DT_VERDEF,
                            DT_VERNEED, DT_RELA, DT_JMPREL, 36 /* DT_RELR */});

template <typename T>
kb::Bytes bytes_of_all(const std::vector<T>& table) {
  return {reinterpret_cast<const char*>(table.data()), table.size() * sizeof(T)};
}

struct Position {
  uint64_t offset = 0;
  uint64_t address = 0;
};

struct Move {
  uint64_t from = 0;  // an offset in the old file
  uint64_t old_size = 0;
  kb::Bytes bytes;
  Position to;
};

class Rewriter {
 public:
  Rewriter(const ElfFile& file, const Edit& edit)
      : file_(file), edit_(edit), header_(file.header()), dynamic_(file.dynamic()) {
    uint64_t alignment = page_size;
    for (const Elf64_Phdr& segment : file.segments()) {
      if (segment.p_type == PT_LOAD) alignment = std::max(alignment, segment.p_align);
    }
    cut_ = (edit.end - edit.used_end) / alignment * alignment;
    begin_offset_ = file.offset_of(edit.begin);
    end_offset_ = begin_offset_ + (edit.end - edit.begin);
    end_ = {file.bytes().size() - cut_};
  }

  void run(const WriteAt& write) {
    if (edit_.dependency) add_dependency(*edit_.dependency);
    if (cut_ != 0 || edit_.dependency) clear_room_for_headers();
    lay_out_tail();
    update_segments();
    update_sections();

    write(0, file_.bytes().substr(0, begin_offset_));
    write(end_offset_ - cut_, file_.bytes().substr(end_offset_));
    for (const Move& move : moves_) write(after_cut(move.from), std::string(move.old_size, '\0'));
    for (const Move& move : moves_) write(move.to.offset, move.bytes);
    write_patches(write);
  }

 private:
  uint64_t after_cut(uint64_t offset) const { return offset - (offset >= end_offset_ ? cut_ : 0); }

  Position translate(Position old) const {
    for (const Move& move : moves_) {
      const uint64_t inside = old.offset - move.from;
      if (inside < move.old_size) return {move.to.offset + inside, move.to.address + inside};
    }
    return {after_cut(old.offset), old.address};
  }

  const Section& dynamic_table() const { return *file_.find_section(SHT_DYNAMIC); }
  const Section& symbol_table() const { return *file_.find_section(SHT_DYNSYM); }
  const Section& string_table() const { return file_.sections()[symbol_table().header.sh_link]; }

  uint64_t add_string(const std::string& text) {
    const uint64_t offset = strings_.size();
    strings_.append(text).push_back('\0');
    return offset;
  }

  void add_dependency(const Dependency& dependency) {
    if (file_.find_section(SHT_DYNAMIC) == nullptr) throw Unsupported("it is linked statically");
    strings_ = string_table().contents;
    new_name_ = add_string(dependency.new_name);
    bool has_path = false;
    for (Elf64_Dyn& entry : dynamic_) {
      if (entry.d_tag != DT_RPATH && entry.d_tag != DT_RUNPATH) continue;
      const std::string old(string_at(string_table().contents, entry.d_un.d_val));
      // An empty entry would stand for the current folder.
      entry.d_un.d_val = add_string((old.empty() ? "" : old + ":") + dependency.search_path);
      has_path = true;
    }
    // A new DT_RUNPATH would turn off the paths that the file inherits.
    if (!has_path) dynamic_.push_back({DT_RPATH, {add_string(dependency.search_path)}});
    const auto last =
        std::ranges::find(dynamic_.rbegin(), dynamic_.rend(), DT_NEEDED, &Elf64_Dyn::d_tag);
    dynamic_.insert(last.base(), {DT_NEEDED, {add_string(dependency.library)}});
    for (Elf64_Dyn& entry : dynamic_) {
      if (entry.d_tag == DT_STRSZ) entry.d_un.d_val = strings_.size();
    }

    evict(string_table());
    if ((dynamic_.size() + 1) * sizeof(Elf64_Dyn) > dynamic_table().contents.size()) {
      evict(dynamic_table());
    }
  }

  void evict(const Section& section) {
    if (std::ranges::count(evicted_, &section) == 0) evicted_.push_back(&section);
  }

  void clear_room_for_headers() {
    const uint64_t start = header_.e_phoff;
    const auto holder = std::ranges::find_if(file_.segments(), [&](const Elf64_Phdr& segment) {
      return segment.p_type == PT_LOAD && start - segment.p_offset < segment.p_filesz;
    });
    if (holder == file_.segments().end()) throw Unsupported("its program headers are not loaded");
    headers_segment_ = &*holder;

    uint64_t end = start + (header_.e_phnum + new_segments) * sizeof(Elf64_Phdr);
    for (const Elf64_Phdr& note : file_.segments()) {
      if (note.p_type != PT_NOTE && note.p_type != PT_INTERP) continue;
      if (note.p_offset - start >= page_size || file_.segment_at(note.p_vaddr) != &*holder)
        continue;
      end = kb::align_up(end, 8);
      moves_.push_back({note.p_offset,
                        note.p_filesz,
                        file_.bytes().substr(note.p_offset, note.p_filesz),
                        {after_cut(end), holder->p_vaddr + (end - holder->p_offset)}});
      end += note.p_filesz;
    }
    for (const Section& section : file_.sections()) {
      const uint64_t offset = section.header.sh_offset;
      const auto has_it = [&](const Move& move) { return offset - move.from < move.old_size; };
      if (section.contents.empty() || offset < start || std::ranges::any_of(moves_, has_it) ||
          offset >= end + spare_segments * sizeof(Elf64_Phdr)) {
        continue;
      }
      if (section.is_loaded() && std::ranges::count(movable_types, section.header.sh_type) != 0) {
        evict(section);
      } else if (offset < end) {
        throw Unsupported(kb::quote(section.name) + " leaves no room for more program headers");
      }
    }
    headers_end_ = end;
    const uint64_t end_address = holder->p_vaddr + (end - holder->p_offset);
    const auto is_overrun = [&](const Elf64_Phdr& other) {
      return other.p_type == PT_LOAD && other.p_vaddr > holder->p_vaddr &&
             other.p_vaddr / page_size * page_size < end_address;
    };
    if (std::ranges::any_of(file_.segments(), is_overrun)) {
      throw Unsupported("a segment leaves no room for more program headers");
    }
    end_.offset = std::max(end_.offset, after_cut(end));
  }

  // Where patchelf has left the strings at the very end of the file, they grow there. That spares
  // PyTorch a second copy of 4 MB.
  const Elf64_Phdr* segment_to_extend(uint64_t memory_end, uint32_t flags) const {
    if (!edit_.dependency) return nullptr;
    const Section& strings = string_table();
    const Elf64_Phdr* const segment = file_.segment_at(strings.header.sh_addr);
    constexpr uint64_t padding = 8;
    const bool is_last = memory_end - strings.end_address() < padding &&
                         std::ranges::none_of(
                             file_.sections(),
                             [&](const Section& other) {
                               return other.header.sh_offset > strings.header.sh_offset;
                             });
    const bool can_extend = is_last && segment != nullptr && segment != headers_segment_ &&
                            (segment->p_flags & flags) == flags;
    return can_extend ? segment : nullptr;
  }

  void lay_out_tail() {
    if (evicted_.empty()) return;
    uint64_t memory_end = 0;
    for (const Elf64_Phdr& segment : file_.segments()) {
      if (segment.p_type != PT_LOAD) continue;
      memory_end = std::max(memory_end, segment.p_vaddr + segment.p_memsz);
    }
    const auto is_dynamic = [](const Section* each) { return each->header.sh_type == SHT_DYNAMIC; };
    const uint32_t flags = PF_R | (std::ranges::any_of(evicted_, is_dynamic) ? PF_W : 0);
    extended_ = segment_to_extend(memory_end, flags);
    if (extended_ != nullptr) {
      end_ = {after_cut(string_table().header.sh_offset), string_table().header.sh_addr};
    } else {
      // A page apart, since the segment of the headers may be the last, and may have grown.
      end_ = {kb::align_up(end_.offset, page_size),
              kb::align_up(memory_end, page_size) + page_size};
    }
    const Position start = end_;
    dynamic_.push_back({DT_NULL});
    for (const Section* section : evicted_) {
      kb::Bytes bytes = section->contents;
      if (is_dynamic(section)) bytes = bytes_of_all(dynamic_);
      if (edit_.dependency && section == &string_table()) bytes = strings_;
      moves_.push_back({section->header.sh_offset, section->contents.size(), bytes,
                        append(bytes.size(), section->header.sh_addralign)});
    }
    if (edit_.dependency) note_ = append(edit_.dependency->note.size(), 4);
    const uint64_t size = end_.offset - start.offset;
    tail_ = {PT_LOAD, flags, start.offset, start.address, start.address, size, size, page_size};
    for (Elf64_Dyn& entry : dynamic_) {
      if (std::ranges::count(table_tags, entry.d_tag) == 0) continue;
      const uint64_t address = entry.d_un.d_ptr;
      if (file_.segment_at(address) == nullptr) continue;
      entry.d_un.d_ptr = translate({file_.offset_of(address), address}).address;
    }
  }

  Position append(uint64_t size, uint64_t alignment) {
    const uint64_t padding =
        kb::align_up(end_.address, std::clamp<uint64_t>(alignment, 1, page_size)) - end_.address;
    const Position start = {end_.offset + padding, end_.address + padding};
    end_ = {start.offset + size, start.address + size};
    return start;
  }

  // Where the segment goes on after the cut, if it does.
  std::optional<uint64_t> address_after_cut(const Elf64_Phdr& segment) const {
    if (edit_.section->holds(edit_.end)) return edit_.end;
    std::optional<uint64_t> first;
    for (const Section& section : file_.sections()) {
      const uint64_t address = section.header.sh_addr;
      if (!section.is_loaded() || section.header.sh_size == 0 || address < edit_.end ||
          address >= segment.p_vaddr + segment.p_memsz) {
        continue;
      }
      first = std::min(first.value_or(address), address);
    }
    return first;
  }

  void split(const Elf64_Phdr& whole) {
    Elf64_Phdr& first = segments_.back();
    first.p_filesz = first.p_memsz = edit_.used_end - whole.p_vaddr;
    const std::optional<uint64_t> address = address_after_cut(whole);
    if (!address) return;
    const uint64_t skipped = *address - whole.p_vaddr;
    segments_.push_back({PT_LOAD, whole.p_flags, whole.p_offset + skipped - cut_, *address,
                         *address, whole.p_filesz - std::min(skipped, whole.p_filesz),
                         whole.p_memsz - skipped, whole.p_align});
  }

  void update_segments() {
    for (const Elf64_Phdr& old : file_.segments()) {
      Elf64_Phdr& segment = segments_.emplace_back(old);
      const auto grow_to = [&](uint64_t size) {
        segment.p_filesz = std::max(segment.p_filesz, size);
        segment.p_memsz = std::max(segment.p_memsz, size);
      };
      segment.p_offset = after_cut(old.p_offset);
      if (old.p_type != PT_LOAD && old.p_type != PT_PHDR && old.p_filesz != 0) {
        const Position position = translate({old.p_offset, old.p_vaddr});
        segment.p_offset = position.offset;
        segment.p_vaddr = segment.p_paddr = position.address;
      }
      if (old.p_type == PT_DYNAMIC && segment.p_vaddr != old.p_vaddr) {
        segment.p_filesz = segment.p_memsz = bytes_of_all(dynamic_).size();
      }
      if (&old == headers_segment_) grow_to(headers_end_ - old.p_offset);
      if (&old == extended_) grow_to(end_.address - old.p_vaddr);
      if (&old == file_.segment_at(edit_.begin) && cut_ != 0) split(Elf64_Phdr(segment));
    }
    if (tail_ && extended_ == nullptr) segments_.push_back(*tail_);
    if (edit_.dependency) {
      const uint64_t size = edit_.dependency->note.size();
      segments_.push_back(
          {PT_NOTE, PF_R, note_.offset, note_.address, note_.address, size, size, 4});
    }
    for (Elf64_Phdr& segment : segments_) {
      if (segment.p_type == PT_PHDR) {
        segment.p_filesz = segment.p_memsz = bytes_of_all(segments_).size();
      }
    }
    header_.e_phoff = after_cut(header_.e_phoff);
    header_.e_phnum = segments_.size();
  }

  // New sections come last, so that no symbol's section changes its number.
  void update_sections() {
    for (const Section& old : file_.sections()) {
      Elf64_Shdr& section = sections_.emplace_back(old.header);
      section.sh_offset = after_cut(section.sh_offset);
      if (!old.is_loaded() || old.contents.empty()) continue;
      const Position position = translate({old.header.sh_offset, old.header.sh_addr});
      section.sh_offset = position.offset;
      section.sh_addr = position.address;
      if (std::ranges::count(evicted_, &old) == 0) continue;
      section.sh_size = std::ranges::find(moves_, old.header.sh_offset, &Move::from)->bytes.size();
    }
    if (cut_ != 0) {
      Elf64_Shdr rest = edit_.section->header;
      sections_[edit_.section->index].sh_size = edit_.used_end - rest.sh_addr;
      rest.sh_size = edit_.section->end_address() - edit_.end;
      rest.sh_offset = end_offset_ - cut_;
      rest.sh_addr = edit_.end;
      rest.sh_addralign = 1;
      if (rest.sh_size != 0) sections_.push_back(rest);
    }
    section_names_ = file_.sections()[header_.e_shstrndx].contents;
    if (edit_.dependency) {
      sections_.push_back({static_cast<uint32_t>(section_names_.size()), SHT_NOTE, SHF_ALLOC,
                           note_.address, note_.offset, edit_.dependency->note.size(), 0, 0, 4, 0});
      section_names_.append(edit_.dependency->note_section).push_back('\0');
    }
    sections_[header_.e_shstrndx].sh_offset = end_.offset;
    sections_[header_.e_shstrndx].sh_size = section_names_.size();
    header_.e_shoff = kb::align_up(end_.offset + section_names_.size(), 8);
    header_.e_shnum = sections_.size();
  }

  void write_patches(const WriteAt& write) const {
    const auto patch = [&](uint64_t offset, kb::Bytes bytes) {
      write(translate({offset}).offset, bytes);
    };
    for (const auto& [place, target] : edit_.pointers) {
      patch(file_.offset_of(place), kb::bytes_of(target));
      const Relocation* const relocation = file_.relocation_at(place);
      if (relocation != nullptr && relocation->addend_offset) {
        patch(*relocation->addend_offset, kb::bytes_of(target));
      }
    }
    if (tail_ && !file_.dynamic().empty()) {
      patch(dynamic_table().header.sh_offset, bytes_of_all(dynamic_));
    }
    if (edit_.dependency) {
      patch(symbol_table().header.sh_offset + edit_.dependency->renamed_symbol * sizeof(Elf64_Sym),
            kb::bytes_of(new_name_));
      write(note_.offset, edit_.dependency->note);
    }
    write(0, kb::bytes_of(header_));
    write(header_.e_phoff, bytes_of_all(segments_));
    write(end_.offset, section_names_);
    write(header_.e_shoff, bytes_of_all(sections_));
  }

  const ElfFile& file_;
  const Edit& edit_;
  uint64_t begin_offset_ = 0;
  uint64_t end_offset_ = 0;
  uint64_t cut_ = 0;  // the bytes that leave the file

  Elf64_Ehdr header_;
  std::vector<Elf64_Phdr> segments_;
  std::vector<Elf64_Shdr> sections_;
  std::vector<Elf64_Dyn> dynamic_;
  std::string strings_;
  std::string section_names_;
  uint32_t new_name_ = 0;

  std::vector<const Section*> evicted_;  // to the tail
  std::vector<Move> moves_;
  const Elf64_Phdr* headers_segment_ = nullptr;
  uint64_t headers_end_ = 0;
  std::optional<Elf64_Phdr> tail_;
  const Elf64_Phdr* extended_ = nullptr;  // it takes the tail, which then needs no header
  Position note_;
  Position end_;  // of all that is laid out so far
};

}  // namespace

void rewrite(const ElfFile& file, const Edit& edit, const WriteAt& write) {
  Rewriter(file, edit).run(write);
}

}  // namespace slim
