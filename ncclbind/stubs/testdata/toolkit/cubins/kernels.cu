// The source of the cubins in this folder, which compile.sh makes. The kernels are empty: tests read the cubins, and
// the stand-in driver runs an all-reduce of its own for them. The structures have the sizes of NCCL 2.30.7's.
#include <stddef.h>
#include <stdint.h>

typedef struct ncclWindow_vidmem *ncclWindow_t;
struct ncclDevComm {
  uint64_t words[30];
};
struct ncclDevCommRequirements {
  size_t size;
  unsigned magic, version;
  int *resources, *teams;
  bool lsaMultimem;
  int barrierCount, lsaBarrierCount, rest[13];
};

#define ARGUMENTS ncclWindow_t, size_t, ncclWindow_t, size_t, size_t, int, ncclDevComm
#define REQUIRE(...) \
  __device__ ncclDevCommRequirements devCommRequirements = { \
      sizeof(ncclDevCommRequirements), 0xcafebeef, 23007, __VA_ARGS__}

#if defined(template_) || defined(compiled_)
namespace mine {
template <typename T> __global__ void sum(ARGUMENTS) {}
template __global__ void sum<int32_t>(ARGUMENTS);
template __global__ void sum<float>(ARGUMENTS);
template __global__ void sum<double>(ARGUMENTS);
} // namespace mine
__global__ void helper(int) {}
#elif defined(by_pointer_)
__global__ void sum(ncclWindow_t, size_t, ncclWindow_t, size_t, size_t, int, ncclDevComm *) {}
#elif !defined(none_)
extern "C" __global__ void sum(ARGUMENTS) {}
#endif

#if defined(several_)
__global__ void other(ARGUMENTS) {}
#endif

#if defined(compiled_)
#define devCommRequirements ncclbenchRequirements // as in source that ncclbench has compiled
REQUIRE();
#elif defined(multimem_)
REQUIRE(NULL, NULL, true, 0, 200);
#elif defined(networked_)
REQUIRE(NULL, NULL, false, 128);
#elif defined(listed_)
__device__ int list;
REQUIRE(&list);
#elif !defined(unversioned_)
REQUIRE();
#endif
