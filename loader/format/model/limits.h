// What a bundle of any version may hold. The writer refuses more, and a reader takes it for damage.
#pragma once

#include <cstdint>

namespace kb {

constexpr uint64_t max_objects = 1U << 22;
constexpr uint64_t max_object_size = 1U << 30;
constexpr uint64_t max_name_size = 4096;
constexpr uint64_t max_chain_depth = 16;
constexpr uint64_t max_arch_size = 64;
constexpr uint64_t max_tables = 1024;  // of one op
constexpr uint64_t max_table_rows = 1U << 24;
constexpr uint64_t max_key_columns = 32;
constexpr uint64_t max_config_columns = 1024;
constexpr uint64_t max_steps = 64;
constexpr uint64_t max_bands = 256;  // of one step

}  // namespace kb
