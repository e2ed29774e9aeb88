/* libkbundle: open a .kbundle, find the kernel for a shape on the active GPU, and launch it.
 *
 *   kb_open("demo.kbundle", &bundle);
 *   kb_prepare(bundle, "gemm", NULL, 0, &gemm);      once
 *   kb_lookup(gemm, key, 3, &row);                   for each call
 *   kb_row_kernel(&row, 0, &kernel);
 *   kb_launch(kernel, &config, arguments, count);
 *
 * Errors     A call that can fail returns a status, and kb_last_error() says why. Nothing here
 *            exits, aborts, throws, prints or writes a file.
 * Lifetime   The bundle owns every handle, row and string that comes from it, until kb_close.
 * Threads    Any call but kb_close may run beside any other, on the same handles. Do not cancel a
 *            thread while it is in one.
 * Devices    The active device is the GPU runtime's current one on the calling thread. The runtime
 *            is not touched until a call needs that device, so open and prepare before a fork.
 * Buffers    A call that fills a buffer sets *size to what it needs, and returns
 *            KB_BUFFER_TOO_SMALL if that is more than `capacity`. The buffer may be NULL if the
 *            capacity is 0. The size of a text counts its final NUL.
 * Targets    "gfx942:304", or a bare arch for its default CU count. Features and a PCI chip ID may
 *            follow, as in "gfx942:80:xnack-:chip=74a2". NULL means the active device. The arch may
 *            be newer than this library.
 * Growth     A later release may add calls, flags and values of each enum; take a status that you
 *            do not know as a failure. No call or struct changes. Messages are not for parsing.
 *            Each enum's MAX_ENUM only keeps room for that.
 */
#ifndef KBUNDLE_KBUNDLE_H
#define KBUNDLE_KBUNDLE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define KB_API __attribute__((visibility("default")))

/* Each status is defined by what the caller should do next. The numbers never change. */
typedef enum kb_status {
  KB_OK = 0,
  KB_NOT_FOUND = 1,           /* No such row, op, object or column: use another kernel. */
  KB_UNSUPPORTED_DEVICE = 2,  /* The bundle holds nothing for this arch: install one that does. */
  KB_BUFFER_TOO_SMALL = 3,    /* Call again with the size that was reported. */
  KB_INVALID_ARGUMENT = 4,    /* Mend the call. */
  KB_IO_ERROR = 5,            /* The file could not be opened or mapped: check the path. */
  KB_DAMAGED = 6,             /* Not a bundle, or this part of it is damaged: install it again. */
  KB_UNSUPPORTED_VERSION = 7, /* The bundle needs a newer loader: upgrade libkbundle. */
  KB_OUT_OF_MEMORY = 8,       /* Free some memory and call again. */
  KB_NO_RUNTIME = 9,          /* No GPU runtime library was found: install one. */
  KB_NO_DEVICE = 10,          /* The runtime sees no GPU: check the driver and visibility. */
  KB_RUNTIME_ERROR = 11,      /* The runtime refused a call: the message quotes its error. */
  KB_EXTERNAL_KERNEL = 12,    /* The kernel has no object here: dispatch on its name. */
  KB_STATUS_MAX_ENUM = 0x7fffffff
} kb_status;

/* The version of the library that is running, such as "0.1.0". */
KB_API const char* kb_version(void);

/* Why this thread's latest failed call failed. Valid until its next one fails. */
KB_API const char* kb_last_error(void);

/* The active device as a target with its features and chip. */
KB_API kb_status kb_active_target(char* buffer, size_t capacity, size_t* size);

/* ---- Bundles ---- */

typedef struct kb_bundle kb_bundle;

/* Maps the file and checks its header. Every other part is checked when it is first used. The file
 * may be replaced by a rename while it is open, but must not be written to or cut short. */
KB_API kb_status kb_open(const char* path, kb_bundle** out);

/* Opens several files as one search path. A row comes from the first that has one for the key,
 * rounded or not, and a kernel from the first whose object of that name has its symbol. */
KB_API kb_status kb_open_layers(const char* const* paths, size_t count, kb_bundle** out);

/* Opens bytes that the caller keeps alive and unchanged until kb_close. They need no alignment. */
KB_API kb_status kb_open_memory(const void* data, size_t size, kb_bundle** out);

/* Unloads the bundle's modules, so its launches must have finished and its graphs be gone. A NULL
 * bundle is ignored. */
KB_API void kb_close(kb_bundle* bundle);

/* Checks every byte of the bundle, and decodes every object. */
KB_API kb_status kb_verify(kb_bundle* bundle);

typedef enum kb_listing {
  KB_LIST_TARGETS = 0,
  KB_LIST_OPS = 1,
  KB_LIST_OBJECTS = 2,
  KB_LIST_MEMBERS = 3,
  KB_LIST_PROJECTS = 4, /* the names in the manifests that it was built from */
  KB_LIST_MAX_ENUM = 0x7fffffff
} kb_listing;

/* Sorted names as one text, each followed by a newline. */
KB_API kb_status kb_list(kb_bundle* bundle, kb_listing what, char* buffer, size_t capacity,
                         size_t* size);

/* Decodes the code object of that name which best suits the target. */
KB_API kb_status kb_read_object(kb_bundle* bundle, const char* target, const char* name,
                                void* buffer, size_t capacity, size_t* size);

/* The symbols of that object's kernels, sorted, as one text, each followed by a newline. */
KB_API kb_status kb_object_symbols(kb_bundle* bundle, const char* target, const char* name,
                                   char* buffer, size_t capacity, size_t* size);

/* Decodes a member: a file that is no GPU code, such as a JIT kernel's launch metadata. Here a NULL
 * target means any, and the GPU runtime is not touched. */
KB_API kb_status kb_read_member(kb_bundle* bundle, const char* target, const char* name,
                                void* buffer, size_t capacity, size_t* size);

/* Objects are stored as differences from others. At first, up to 16 MiB of those bases are kept for
 * each file, and only ones that are slow to decode and needed again. After this call every base is
 * kept once it is decoded, within `bytes` for each file. 0 keeps none. */
KB_API kb_status kb_set_cache_budget(kb_bundle* bundle, size_t bytes);

/* ---- Lookup ---- */

typedef struct kb_op kb_op;

/* Text if `text` is not NULL, and otherwise `number`. Booleans are 0 and 1. A stored cell or
 * setting comes as a number if it is a plain integer, unless it is in a key column of texts. */
typedef struct kb_value {
  const char* text;
  int64_t number;
} kb_value;

typedef enum kb_match {
  KB_MATCH_NONE = 0,
  KB_MATCH_EXACT = 1,
  KB_MATCH_ROUNDED = 2,  /* found by the op's own rounding or retries */
  KB_MATCH_BORROWED = 3, /* from the table of another CU count; only with KB_BORROW_NEAREST */
  KB_MATCH_DEFAULT = 4,  /* no row, but the op has a default kernel */
  KB_MATCH_MAX_ENUM = 0x7fffffff
} kb_match;

/* The result of a lookup. It may be copied and kept. */
typedef struct kb_row {
  kb_match match;
  uint32_t cu_count; /* that it was tuned for or borrowed from; 0 if it is for every count */
  const void* private_table;
  uint64_t private_row;
} kb_row;

enum kb_prepare_flags {
  KB_BORROW_NEAREST = 1, /* On a miss, try the arch's other CU counts, nearest first. */
  KB_RECORD_MISSES = 2   /* Keep the keys that had no row of their own, for kb_op_misses. */
};

/* The handle for an op's lookups; the same arguments give the same handle. With a NULL target, each
 * lookup is for the device that is active then. */
KB_API kb_status kb_prepare(kb_bundle* bundle, const char* op, const char* target, uint32_t flags,
                            kb_op** out);

typedef enum kb_key_type {
  KB_KEY_INTEGER = 0,
  KB_KEY_TEXT = 1,
  KB_KEY_BOOLEAN = 2,
  KB_KEY_MAX_ENUM = 0x7fffffff
} kb_key_type;

/* The name of a key column, and its type unless `type` is NULL. KB_NOT_FOUND past the last. */
KB_API kb_status kb_op_key(const kb_op* op, size_t index, const char** name, kb_key_type* type);

/* Finds the row for one value of each key column, in their order. A number may be given as text.
 * A miss is KB_NOT_FOUND. A row whose code is only for another xnack or sramecc setting is a miss.
 * After the first lookup for a device this takes no lock and allocates nothing, unless it records a
 * miss. */
KB_API kb_status kb_lookup(kb_op* op, const kb_value* key, size_t count, kb_row* out);

/* All the rows that serve the op's target, each key once. Where several can fit one lookup, the one
 * that wins comes first. It is a buffer call whose capacity and size count rows. */
KB_API kb_status kb_op_rows(kb_op* op, kb_row* rows, size_t capacity, size_t* size);

/* For people: the keys that such a lookup tries, the bundle's targets, and the other CU counts that
 * hold the shape. */
KB_API kb_status kb_explain(kb_op* op, const kb_value* key, size_t count, char* buffer,
                            size_t capacity, size_t* size);

/* The first 65,536 distinct keys that were recorded, as a CSV of shapes for a tuner. A key is not
 * recorded if a table could not hold one of its texts, or a spreadsheet would run it as a formula.
 */
KB_API kb_status kb_op_misses(kb_op* op, char* buffer, size_t capacity, size_t* size);

/* The same, with a line for each key and target, the most frequent first. The columns are gfx,
 * cu_num, the key, and count, which is miss_count if the key has a column of that name. */
KB_API kb_status kb_op_miss_counts(kb_op* op, char* buffer, size_t capacity, size_t* size);

/* A row's cell, by its column's name in any case or by position; key columns come first. A blank is
 * "". KB_NOT_FOUND for an unknown name and past the last cell. A default match has no cells. */
KB_API kb_status kb_row_get(const kb_row* row, const char* column, kb_value* out);
KB_API kb_status kb_row_cell(const kb_row* row, size_t index, const char** column, kb_value* out);

/* ---- Kernels ---- */

typedef struct kb_kernel kb_kernel;

/* A row's kernels, in the order in which they run. KB_NOT_FOUND past the last. */
KB_API kb_status kb_row_kernel(const kb_row* row, size_t index, kb_kernel** out);

/* A kernel that no table names. A NULL symbol means the object's only kernel. Whether it exists is
 * known once it is loaded. */
KB_API kb_status kb_bundle_kernel(kb_bundle* bundle, const char* object, const char* symbol,
                                  kb_kernel** out);

KB_API const char* kb_kernel_name(const kb_kernel* kernel);
KB_API const char* kb_kernel_object(const kb_kernel* kernel); /* NULL if the kernel is external */

/* Each of the kernel's objects in turn: one for each file of a unit, and otherwise one at most.
 * KB_NOT_FOUND past the last. kb_bundle_kernel gives the kernels of a unit that has several. */
KB_API kb_status kb_kernel_objects(const kb_kernel* kernel, size_t index, const char** object);

/* What the build stored for whoever launches the kernel, such as its tile sizes; by its exact
 * name or by position. KB_NOT_FOUND for an unknown name and past the last setting. */
KB_API kb_status kb_kernel_get(const kb_kernel* kernel, const char* setting, kb_value* out);
KB_API kb_status kb_kernel_setting(const kb_kernel* kernel, size_t index, const char** setting,
                                   kb_value* out);

/* Loads the kernel on the active device, unless that is done; then it takes no lock and allocates
 * nothing. `function`, if not NULL, receives the runtime's handle: a hipFunction_t or CUfunction.
 */
KB_API kb_status kb_kernel_load(kb_kernel* kernel, void** function);

/* Loads on the active device every kernel that the op's lookups can return. Call it before a graph
 * is captured. */
KB_API kb_status kb_preload(kb_op* op);

typedef enum kb_parameter_kind {
  KB_PARAMETER_UNKNOWN = 0, /* The code object does not say; a cubin never does. */
  KB_PARAMETER_VALUE = 1,
  KB_PARAMETER_POINTER = 2,
  KB_PARAMETER_MAX_ENUM = 0x7fffffff
} kb_parameter_kind;

typedef struct kb_parameter {
  uint32_t offset; /* in a packed buffer */
  uint32_t size;
  kb_parameter_kind kind;
} kb_parameter;

/* The explicit parameters, from the kernel's metadata. It loads the kernel. */
KB_API kb_status kb_kernel_parameters(kb_kernel* kernel, const kb_parameter** out, size_t* count);

typedef enum kb_type {
  KB_TYPE_UNKNOWN = 0, /* Also a struct, an enum or a float of fewer than 32 bits. */
  KB_TYPE_POINTER = 1,
  KB_TYPE_INTEGER = 2, /* or a bool */
  KB_TYPE_FLOAT = 3,   /* or a double */
  KB_TYPE_MAX_ENUM = 0x7fffffff
} kb_type;

/* The same, with a type for each, as far as the kernel's mangled name and its metadata tell. */
KB_API kb_status kb_kernel_signature(kb_kernel* kernel, const kb_parameter** parameters,
                                     const kb_type** types, size_t* count);

typedef struct kb_launch_config {
  uint32_t grid[3];  /* in blocks */
  uint32_t block[3]; /* in threads */
  uint32_t dynamic_lds_bytes;
  uint32_t reserved; /* must be 0 */
  void* stream;      /* a hipStream_t or CUstream of the active device; NULL for the default */
} kb_launch_config;

typedef struct kb_argument {
  const void* data; /* the address of the value, also where the value is a pointer */
  size_t size;
} kb_argument;

/* Launches on the active device, loading the kernel first if need be. The number and sizes of the
 * arguments, and the size of the block, must agree with the kernel's metadata. A kernel with the
 * setting dynamic_lds_bytes gets at least that much: 0 asks for just that, and the first launch
 * that asks for any other amount below it is logged. */
KB_API kb_status kb_launch(kb_kernel* kernel, const kb_launch_config* config,
                           const kb_argument* arguments, size_t count);

/* The same, for arguments that are already laid out as one structure. What follows the last
 * parameter is not passed on, and zeros stand for what a short structure lacks. Padding allocates
 * only if the parameters take more than 4096 bytes. */
KB_API kb_status kb_launch_packed(kb_kernel* kernel, const kb_launch_config* config,
                                  const void* arguments, size_t size);

enum kb_launch_flags {
  KB_LAUNCH_COOPERATIVE = 1 /* All blocks run at once, so the kernel may synchronise its grid. */
};

/* All zeros ask for a plain launch. */
typedef struct kb_launch_options {
  uint32_t flags;
  uint32_t cluster[3];  /* in blocks, each dividing the grid; all 0 for no clusters */
  const kb_type* types; /* NULL, or the type of each argument; a packed launch ignores it */
  uint64_t reserved[5]; /* must be 0 */
} kb_launch_options;

/* The two launches above, with options unless those are NULL. What the runtime or the device cannot
 * do is an error, and never a plain launch. With `types`, a float is refused for a parameter of
 * another known type, and the reverse. A cooperative or cluster launch allocates only if the kernel
 * has more than 512 parameters. */
KB_API kb_status kb_launch_ex(kb_kernel* kernel, const kb_launch_config* config,
                              const kb_launch_options* options, const kb_argument* arguments,
                              size_t count);
KB_API kb_status kb_launch_packed_ex(kb_kernel* kernel, const kb_launch_config* config,
                                     const kb_launch_options* options, const void* arguments,
                                     size_t size);

/* ---- Device globals ---- */

/* A __device__ or __constant__ variable. Each object has its own copy on each device, which the
 * object's kernels share, and which lives until kb_close. */
typedef struct kb_global {
  void* address; /* on the device */
  size_t size;
} kb_global;

/* A global of the kernel's object on the active device, by its name in the source, such as
 * "filter::mask", or by its symbol. It loads the kernel. KB_NOT_FOUND if there is none. */
KB_API kb_status kb_kernel_global(kb_kernel* kernel, const char* name, kb_global* out);

/* Copies `size` bytes to or from that global, from `offset` on; they must lie inside it. The copy
 * follows the stream's earlier work, and has finished when the call returns, so a stream that is
 * being captured is refused. */
KB_API kb_status kb_set_global(kb_kernel* kernel, const char* name, size_t offset, const void* data,
                               size_t size, void* stream);
KB_API kb_status kb_read_global(kb_kernel* kernel, const char* name, size_t offset, void* buffer,
                                size_t size, void* stream);

/* Does kb_preload, and then sets the global in each of those objects that has it. KB_NOT_FOUND if
 * none does. */
KB_API kb_status kb_op_set_global(kb_op* op, const char* name, size_t offset, const void* data,
                                  size_t size, void* stream);

/* ---- Watching a bundle at work ---- */

typedef enum kb_counter {
  KB_COUNT_MISSES = 0,         /* lookups that found nothing, or only a default or borrowed row */
  KB_COUNT_MODULES_LOADED = 1, /* one for each object on each device */
  KB_COUNT_FRAMES_DECODED = 2, /* objects and their bases */
  KB_COUNT_CACHE_BYTES = 3,    /* the size of the decoded bases that are held now */
  KB_COUNT_MAX_ENUM = 0x7fffffff
} kb_counter;

KB_API kb_status kb_get_counter(kb_bundle* bundle, kb_counter counter, uint64_t* out);

/* Receives a line when an op first meets a device, a module is loaded or a launch is given more
 * LDS, on the thread that did it and with no lock held. A NULL callback stops that, though not for
 * a call that another thread is already in, so keep the context alive until kb_close. */
typedef void (*kb_log_callback)(void* context, const char* message);
KB_API kb_status kb_set_log(kb_bundle* bundle, kb_log_callback callback, void* context);

#ifdef __cplusplus
}
#endif

#endif
