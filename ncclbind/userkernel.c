// Makes the ncclDevComm that the user's kernel takes.
#include "core.h"

int nb_create_device_comms(nb_team *t, const void *requirements, nb_kernel *kernels) {
  NCCL(NULL, ncclGroupStart, );
  EACH_RANK(r) {
    CUDA(r, cuCtxSetCurrent, r->context);
    NCCL(r, ncclDevCommCreate, r->comm, requirements, kernels[r - t->ranks].comm);
  }
  // The work happens at the end of the group, but a failure is named for the call that the user knows.
  int status = t->nccl->ncclGroupEnd();
  if (status) return nb_nccl_failed(t, NULL, "ncclDevCommCreate", status);
  EACH_RANK(r) r->device_comm = kernels[r - t->ranks].comm;
  return 0;
}
