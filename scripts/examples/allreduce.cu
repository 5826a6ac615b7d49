// An all-reduce on NCCL's device API, to start your own kernel from:
//
//     ncclbench run allreduce --kernel allreduce.cu -g 8 -b 1K -e 64M -f 4
//
// Each rank adds up one slice of all the inputs, and writes the sums into every rank's output.
#include <nccl_device.h>

template <typename T>
__global__ void sliceAllReduce(ncclWindow_t input, size_t inputOffset, ncclWindow_t output, size_t outputOffset,
                               size_t count, int root, ncclDevComm comm) {
  // Each block has a barrier, which it shares with the block of the same number on every other rank.
  ncclCoopCta block;
  ncclLsaBarrierSession<ncclCoopCta> barrier(block, comm, ncclTeamTagLsa(), blockIdx.x);

  // Until a peer's kernel has started, earlier work on its stream may still be using its buffers.
  barrier.sync(block, cuda::memory_order_acquire); // the opening barrier

  size_t begin = count * comm.rank / comm.nRanks;
  size_t end = count * (comm.rank + 1) / comm.nRanks;
  for (size_t i = begin + blockIdx.x * blockDim.x + threadIdx.x; i < end; i += gridDim.x * blockDim.x) {
    T sum = static_cast<T *>(ncclGetPeerPointer(input, inputOffset, 0))[i];
    for (int peer = 1; peer < comm.nRanks; peer++) {
      sum += static_cast<T *>(ncclGetPeerPointer(input, inputOffset, peer))[i];
    }
    for (int peer = 0; peer < comm.nRanks; peer++) {
      static_cast<T *>(ncclGetPeerPointer(output, outputOffset, peer))[i] = sum;
    }
  }

  // No rank may go on while a peer still reads its input, or writes its output.
  barrier.sync(block, cuda::memory_order_acq_rel); // the closing barrier
}
