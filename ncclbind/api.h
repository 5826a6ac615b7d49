// The parts of the CUDA driver's and NCCL's interfaces that ncclbench uses.
// Both libraries are opened at run time, so their headers are not needed.
#ifndef NB_API_H
#define NB_API_H

#include <stddef.h>
#include <stdint.h>

typedef void *nb_handle; // a context, stream, event, graph, module, kernel or communicator
typedef unsigned long long nb_address;
typedef struct { char bytes[128]; } nb_unique_id;

// CUDA_ERROR_NOT_READY, ncclInProgress, ncclFloat32 and ncclSum.
enum { NB_CUDA_NOT_READY = 600, NB_NCCL_IN_PROGRESS = 7, NB_FLOAT32 = 7, NB_SUM = 0 };

// NCCL_API_MAGIC and NCCL_WIN_COLL_SYMMETRIC.
#define NB_NCCL_MAGIC 0xcafebeef
enum { NB_WINDOW_SYMMETRIC = 1 };

// CU_STREAM_NON_BLOCKING.
enum { NB_STREAM_NON_BLOCKING = 1 };

// ncclConfig_t as far as NCCL 2.31's numRmaSig. NCCL reads as much of it as both sides know.
typedef struct {
  size_t size;
  unsigned magic, version;
  int blocking, cga_cluster_size, min_ctas, max_ctas;
  const char *net_name;
  int split_share, traffic_class;
  const char *comm_name;
  int collnet_enable, cta_policy, shrink_share, nvls_ctas, channels_per_net_peer, nvlink_centric_sched;
  int graph_usage_mode, rma_contexts, max_p2p_peers, graph_stream_ordering;
  int launch_order_implicit, rma_signals;
} nb_config;

// ncclCommProperties_t as NCCL 2.29.2 has it. Later versions fill it in for a caller that names that version.
enum { NB_PROPERTIES_VERSION = 22902 };
typedef struct {
  size_t size;
  unsigned magic, version;
  int rank, ranks, cuda_device, nvml_device;
  _Bool device_api, multimem;
  unsigned char gin_type;
} nb_properties;

typedef struct { int count, peer, signal, context; } nb_signals; // ncclWaitSignalDesc_t

// Each library's functions are listed once, as X(required, symbol, parameters). The list declares the fields of a
// table here, and fills the table in load.c. Every function returns a status, which is 0 for success. The field of an
// optional function is NULL if the library is too old to have it.
#define NB_REQUIRED 1
#define NB_OPTIONAL 0

#define NB_CUDA_API(X) \
  X(NB_REQUIRED, cuInit, unsigned) \
  X(NB_REQUIRED, cuDriverGetVersion, int *) \
  X(NB_REQUIRED, cuGetErrorName, int, const char **) \
  X(NB_REQUIRED, cuGetErrorString, int, const char **) \
  X(NB_REQUIRED, cuDeviceGetCount, int *) \
  X(NB_REQUIRED, cuDeviceGet, int *, int) \
  X(NB_REQUIRED, cuDeviceGetName, char *, int, int) \
  X(NB_REQUIRED, cuDeviceGetAttribute, int *, int, int) \
  X(NB_REQUIRED, cuDeviceGetUuid, unsigned char *, int) \
  X(NB_OPTIONAL, cuDeviceGetUuid_v2, unsigned char *, int) \
  X(NB_REQUIRED, cuDevicePrimaryCtxRetain, nb_handle *, int) \
  X(NB_REQUIRED, cuCtxSetCurrent, nb_handle) \
  X(NB_REQUIRED, cuMemGetInfo_v2, size_t *, size_t *) \
  X(NB_REQUIRED, cuMemAlloc_v2, nb_address *, size_t) \
  X(NB_REQUIRED, cuMemFree_v2, nb_address) \
  X(NB_REQUIRED, cuMemHostAlloc, void **, size_t, unsigned) \
  X(NB_REQUIRED, cuMemsetD8Async, nb_address, unsigned char, size_t, nb_handle) \
  X(NB_REQUIRED, cuMemcpyDtoH_v2, void *, nb_address, size_t) \
  X(NB_REQUIRED, cuMemcpyDtoDAsync_v2, nb_address, nb_address, size_t, nb_handle) \
  X(NB_REQUIRED, cuStreamCreate, nb_handle *, unsigned) \
  X(NB_REQUIRED, cuStreamDestroy_v2, nb_handle) \
  X(NB_REQUIRED, cuStreamQuery, nb_handle) \
  X(NB_REQUIRED, cuEventCreate, nb_handle *, unsigned) \
  X(NB_REQUIRED, cuEventDestroy_v2, nb_handle) \
  X(NB_REQUIRED, cuEventRecord, nb_handle, nb_handle) \
  X(NB_REQUIRED, cuEventElapsedTime, float *, nb_handle, nb_handle) \
  X(NB_REQUIRED, cuModuleLoadData, nb_handle *, const void *) \
  X(NB_REQUIRED, cuModuleUnload, nb_handle) \
  X(NB_REQUIRED, cuModuleGetFunction, nb_handle *, nb_handle, const char *) \
  X(NB_REQUIRED, cuFuncGetAttribute, int *, int, nb_handle) \
  X(NB_REQUIRED, cuLaunchKernel, nb_handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
    nb_handle, void **, void **) \
  X(NB_REQUIRED, cuOccupancyMaxActiveBlocksPerMultiprocessor, int *, nb_handle, int, size_t) \
  X(NB_OPTIONAL, cuStreamBeginCapture_v2, nb_handle, int) \
  X(NB_OPTIONAL, cuStreamEndCapture, nb_handle, nb_handle *) \
  X(NB_OPTIONAL, cuGraphInstantiateWithFlags, nb_handle *, nb_handle, unsigned long long) \
  X(NB_OPTIONAL, cuGraphLaunch, nb_handle, nb_handle) \
  X(NB_OPTIONAL, cuGraphExecDestroy, nb_handle) \
  X(NB_OPTIONAL, cuGraphDestroy, nb_handle)

#define NB_NCCL_API(X) \
  X(NB_REQUIRED, ncclGetUniqueId, nb_unique_id *) \
  X(NB_REQUIRED, ncclGroupStart, void) \
  X(NB_REQUIRED, ncclGroupEnd, void) \
  X(NB_REQUIRED, ncclGetVersion, int *) \
  X(NB_REQUIRED, ncclCommInitRank, nb_handle *, int, nb_unique_id, int) \
  X(NB_OPTIONAL, ncclCommInitRankConfig, nb_handle *, int, nb_unique_id, int, nb_config *) \
  X(NB_OPTIONAL, ncclCommSplit, nb_handle, int, int, nb_handle *, nb_config *) \
  X(NB_OPTIONAL, ncclCommInitRankScalable, nb_handle *, int, int, int, const nb_unique_id *, nb_config *) \
  X(NB_OPTIONAL, ncclCommShrink, nb_handle, int *, int, nb_handle *, nb_config *, int) \
  X(NB_OPTIONAL, ncclCommGetUniqueId, nb_handle, nb_unique_id *) \
  X(NB_OPTIONAL, ncclCommGrow, nb_handle, int, const nb_unique_id *, int, nb_handle *, nb_config *) \
  X(NB_OPTIONAL, ncclCommFinalize, nb_handle) \
  X(NB_REQUIRED, ncclCommDestroy, nb_handle) \
  X(NB_REQUIRED, ncclCommAbort, nb_handle) \
  X(NB_REQUIRED, ncclCommGetAsyncError, nb_handle, int *) \
  X(NB_REQUIRED, ncclAllReduce, nb_address, nb_address, size_t, int, int, nb_handle, nb_handle) \
  X(NB_REQUIRED, ncclAllGather, nb_address, nb_address, size_t, int, nb_handle, nb_handle) \
  X(NB_REQUIRED, ncclReduceScatter, nb_address, nb_address, size_t, int, int, nb_handle, nb_handle) \
  X(NB_REQUIRED, ncclBroadcast, nb_address, nb_address, size_t, int, int, nb_handle, nb_handle) \
  X(NB_REQUIRED, ncclReduce, nb_address, nb_address, size_t, int, int, int, nb_handle, nb_handle) \
  X(NB_REQUIRED, ncclSend, nb_address, size_t, int, int, nb_handle, nb_handle) \
  X(NB_REQUIRED, ncclRecv, nb_address, size_t, int, int, nb_handle, nb_handle) \
  X(NB_OPTIONAL, ncclAlltoAll, nb_address, nb_address, size_t, int, nb_handle, nb_handle) \
  X(NB_OPTIONAL, ncclGather, nb_address, nb_address, size_t, int, int, nb_handle, nb_handle) \
  X(NB_OPTIONAL, ncclScatter, nb_address, nb_address, size_t, int, int, nb_handle, nb_handle) \
  X(NB_OPTIONAL, ncclPutSignal, nb_address, size_t, int, int, nb_handle, size_t, int, int, unsigned, \
    nb_handle, nb_handle) \
  X(NB_OPTIONAL, ncclWaitSignal, int, nb_signals *, nb_handle, nb_handle) \
  X(NB_OPTIONAL, ncclDevCommCreate, nb_handle, const void *, void *) \
  X(NB_OPTIONAL, ncclDevCommDestroy, nb_handle, const void *) \
  X(NB_OPTIONAL, ncclRedOpCreatePreMulSum, int *, void *, int, int, nb_handle) \
  X(NB_OPTIONAL, ncclRedOpDestroy, int, nb_handle) \
  X(NB_OPTIONAL, ncclMemAlloc, nb_address *, size_t) \
  X(NB_OPTIONAL, ncclMemFree, nb_address) \
  X(NB_OPTIONAL, ncclCommRegister, nb_handle, nb_address, size_t, nb_handle *) \
  X(NB_OPTIONAL, ncclCommDeregister, nb_handle, nb_handle) \
  X(NB_OPTIONAL, ncclCommQueryProperties, nb_handle, nb_properties *) \
  X(NB_OPTIONAL, ncclGetPeerDevicePointer, nb_handle, size_t, int, nb_address *) \
  X(NB_OPTIONAL, ncclGetLsaMultimemDevicePointer, nb_handle, size_t, nb_address *) \
  X(NB_OPTIONAL, ncclCommWindowRegister, nb_handle, nb_address, size_t, nb_handle *, int) \
  X(NB_OPTIONAL, ncclCommWindowDeregister, nb_handle, nb_handle)

#define NB_BLAS_API(X) \
  X(NB_REQUIRED, cublasCreate_v2, nb_handle *) \
  X(NB_REQUIRED, cublasDestroy_v2, nb_handle) \
  X(NB_REQUIRED, cublasSetStream_v2, nb_handle, nb_handle) \
  X(NB_REQUIRED, cublasGemmEx, nb_handle, int, int, int, int, int, const void *, nb_address, int, int, \
    nb_address, int, int, const void *, nb_address, int, int, int, int)

#define NB_FIELD(required, symbol, ...) int (*symbol)(__VA_ARGS__);

typedef struct {
  NB_CUDA_API(NB_FIELD)
} nb_cuda;

typedef struct {
  NB_NCCL_API(NB_FIELD)
  // These two return text, and so are not in the list.
  const char *(*ncclGetErrorString)(int);
  const char *(*ncclGetLastError)(nb_handle); // optional
} nb_nccl;

typedef struct {
  NB_BLAS_API(NB_FIELD)
} nb_blas;

#endif
