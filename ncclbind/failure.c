// Puts the libraries' error codes into words.
#include <stdio.h>
#include <string.h>

#include "core.h"

int nb_cuda_failed(nb_team *t, const nb_rank *r, const char *call, int status) {
  const char *name = NULL, *text = NULL;
  t->cuda->cuGetErrorName(status, &name);
  t->cuda->cuGetErrorString(status, &text);
  // The suffix of a versioned symbol is not part of the name that the manual uses.
  snprintf(t->failure, sizeof t->failure, "%.*s: %s (%s, %d)", (int)strcspn(call, "_"), call,
           text ? text : "unknown error", name ? name : "CUDA error", status);
  t->culprit = r ? (int)(r - t->ranks) : NB_NO_CULPRIT;
  return -1;
}

int nb_nccl_failed(nb_team *t, const nb_rank *r, const char *call, int status) {
  const char *detail = t->nccl->ncclGetLastError ? t->nccl->ncclGetLastError(NULL) : NULL;
  int known = detail && *detail;
  snprintf(t->failure, sizeof t->failure, "%s: %s%s%s", call, t->nccl->ncclGetErrorString(status),
           known ? "\nNCCL said: " : "", known ? detail : "");
  t->culprit = r ? (int)(r - t->ranks) : NB_NO_CULPRIT;
  return -1;
}

int nb_fail_team(nb_team *t, const char *why) {
  snprintf(t->failure, sizeof t->failure, "%s", why);
  t->culprit = NB_NO_CULPRIT;
  return -1;
}
