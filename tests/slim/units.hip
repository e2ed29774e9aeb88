// A library to slim, for HIP or for CUDA. It is compiled once for each unit, with -DUNIT=N.
//
// Each function that it exports uses a kernel or a variable in one way. It returns the value that
// the GPU left, or minus the runtime's error.
#ifdef __NVCC__
#define GPU(name) cuda##name
#define SYMBOL(variable) variable
#else
#include <hip/hip_runtime.h>
#define GPU(name) hip##name
#define SYMBOL(variable) HIP_SYMBOL(variable)
#endif

#define EXPORT extern "C" __attribute__((visibility("default")))
#define CHECK(call) \
  if (const int status = (call)) return -status

namespace {

// With NO_MEMORY it needs only the few calls of the fake cudart.
struct Cell {
  int* address = nullptr;

#ifdef NO_MEMORY
  int read() { return -GPU(GetLastError)(); }
#else
  Cell() { (void)GPU(Malloc)(&address, sizeof(int)); }
  ~Cell() { (void)GPU(Free)(address); }

  int read() {
    CHECK(GPU(GetLastError)());
    int value = 0;
    CHECK(GPU(DeviceSynchronize)());
    CHECK(GPU(Memcpy)(&value, address, sizeof value, GPU(MemcpyDeviceToHost)));
    return value;
  }
#endif
};

}  // namespace

// Units 1 and 2 each have a copy, and the copies differ, to show whose is used.
template <typename T>
__attribute__((visibility("hidden"))) __global__ void in_two_units(T* out) {
  *out = UNIT;
}

#if UNIT == 0  // No address leaves this one.

static __device__ int offset = 100;
static __global__ void plain(int* out, int value) { *out = offset + value; }

EXPORT int set_device(int device) { return -GPU(SetDevice)(device); }

EXPORT int launch() {
  Cell cell;
  plain<<<2, 64>>>(cell.address, 1);
  return cell.read();
}

EXPORT int launch_many() {
  Cell cell;
  for (int i = 0; i < 500; ++i) plain<<<1, 1>>>(cell.address, i);
  return cell.read();
}

EXPORT int set_variable() {
  const int value = 200;
  CHECK(GPU(MemcpyToSymbol)(SYMBOL(offset), &value, sizeof value));
  return launch();
}

EXPORT int set_attribute() {
  return -GPU(FuncSetAttribute)((const void*)plain, GPU(FuncAttributeMaxDynamicSharedMemorySize),
                                1024);
}

#ifndef NO_MEMORY
EXPORT int get_variable() {
  int value = 0;
  CHECK(GPU(MemcpyFromSymbol)(&value, SYMBOL(offset), sizeof value));
  return value;
}

EXPORT int variable_size() {
  size_t size = 0;
  CHECK(GPU(GetSymbolSize)(&size, SYMBOL(offset)));
  return size;
}

EXPORT int get_attributes() {
  union {
    GPU(FuncAttributes) attributes;
    char room_for_a_newer_runtime[1024];
  };
  CHECK(GPU(FuncGetAttributes)(&attributes, (const void*)plain));
  return attributes.numRegs;
}

EXPORT int occupancy() {
  int blocks = 0;
  CHECK(GPU(OccupancyMaxActiveBlocksPerMultiprocessor)(&blocks, (const void*)plain, 64, 0));
  return blocks;
}

EXPORT int cooperative() {
  Cell cell;
  int value = 2;
  void* arguments[] = {&cell.address, &value};
  CHECK(GPU(LaunchCooperativeKernel)((const void*)plain, dim3(1), dim3(64), arguments, 0, nullptr));
  return cell.read();
}

EXPORT int run_graph(GPU(Graph_t) graph) {
  GPU(GraphExec_t) executable;
  CHECK(GPU(GraphInstantiateWithFlags)(&executable, graph, 0));
  return -GPU(GraphLaunch)(executable, nullptr);
}

EXPORT int capture() {
  Cell cell;
  GPU(Stream_t) stream;
  GPU(Graph_t) graph;
  CHECK(GPU(StreamCreate)(&stream));
  CHECK(GPU(StreamBeginCapture)(stream, GPU(StreamCaptureModeGlobal)));
  plain<<<1, 32, 0, stream>>>(cell.address, 3);
  CHECK(GPU(StreamEndCapture)(stream, &graph));
  CHECK(-run_graph(graph));
  return cell.read();
}
#endif

#elif UNIT == 1

EXPORT int first_copy() {
  Cell cell;
  in_two_units<<<1, 1>>>(cell.address);
  return cell.read();
}

#elif UNIT == 2

static __global__ void beside_the_copy(int* out) { *out = 20; }

EXPORT int second_copy() {
  Cell cell;
  beside_the_copy<<<1, 1>>>(cell.address);
  in_two_units<<<1, 1>>>(cell.address);
  return cell.read();
}

#elif UNIT == 3  // From here on, no unit can be shown to be safe to leave for later.

static __global__ void returned(int* out) { *out = 30; }
EXPORT const void* returned_kernel() { return (const void*)returned; }

#elif UNIT == 4

__attribute__((visibility("default"))) __global__ void exported(int* out) { *out = 40; }

#elif UNIT == 5

static __global__ void listed(int* out) { *out = 50; }
extern "C" {
__attribute__((visibility("default"))) const void* kernel_table[] = {(const void*)listed};
}

#elif UNIT == 6

__attribute__((visibility("hidden"))) __managed__ int managed = 60;
static __global__ void add_one() { ++managed; }

EXPORT int managed_variable() {
  Cell cell;
  add_one<<<1, 1>>>();
  const int value = cell.read();
  return value < 0 ? value : managed;
}

#elif UNIT == 7

static __global__ void in_a_node(int* out) { *out = 70; }
extern "C" int run_graph(GPU(Graph_t) graph);

EXPORT int kernel_node() {
  Cell cell;
  void* arguments[] = {&cell.address};
  GPU(KernelNodeParams) parameters = {};
  parameters.func = (void*)in_a_node;
  parameters.gridDim = parameters.blockDim = dim3(1);
  parameters.kernelParams = arguments;
  GPU(Graph_t) graph;
  GPU(GraphNode_t) node;
  CHECK(GPU(GraphCreate)(&graph, 0));
  CHECK(GPU(GraphAddKernelNode)(&node, graph, nullptr, 0, &parameters));
  CHECK(-run_graph(graph));
  return cell.read();
}

#elif UNIT == 8  // Another library, with no GPU code, which launches the kernels of the first.

extern "C" const void* returned_kernel();
extern "C" const void* kernel_table[];
__attribute__((visibility("default"))) __global__ void exported(int* out);

static int launch_from_outside(const void* kernel) {
  Cell cell;
  void* arguments[] = {&cell.address};
  CHECK(GPU(LaunchKernel)(kernel, dim3(1), dim3(1), arguments, 0, nullptr));
  return cell.read();
}

EXPORT int launch_returned() { return launch_from_outside(returned_kernel()); }
EXPORT int launch_exported() { return launch_from_outside((const void*)exported); }
EXPORT int launch_listed() { return launch_from_outside(kernel_table[0]); }

#endif
