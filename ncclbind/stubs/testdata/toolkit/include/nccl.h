// The stand-in NCCL's header has only its version.
#define NCCL_VERSION_CODE 23007
