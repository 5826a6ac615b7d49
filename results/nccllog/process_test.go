package nccllog

import (
	"strings"
	"testing"
)

func TestAHostIsNamedOnlyWhereTheLogTiesItToTheFailure(t *testing.T) {
	const (
		outOfMemory = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB\n"
		noMemlock   = "Call to ibv_reg_mr failed with error Cannot allocate memory\n"
	)
	for name, c := range map[string]struct{ log, want string }{
		"one host warns, and another's rank raises": {
			"gpu1:101:108 [0] socket.cc:50 NCCL WARN socketProgress: Connection closed by remote peer gpu2<4711>\n" +
				"[rank9]: " + outOfMemory,
			"rank 9 failed",
		},
		"the rank quotes the host's warning": {
			"gpu1:101:108 [0] ibvwrap.cc:9 NCCL WARN " + noMemlock + "[rank9]: Last error:\n[rank9]: " + noMemlock,
			"rank 9 on gpu1 failed",
		},
		"the file is one process's": {
			"gpu1:101:108 [0] NCCL INFO Using network IB\n[rank9]: " + outOfMemory,
			"rank 9 on gpu1 failed",
		},
		"the host's number is that of a smaller communicator": {
			"gpu2:101:108 [1] NCCL INFO comm 0x55 rank 1 nranks 2 cudaDev 1 busId 7000 - Init COMPLETE\n" +
				"[rank3]: step 1\n[rank1]: " + outOfMemory,
			"rank 1 failed",
		},
		"an error with an address follows another host's crash": {
			"[gpu1:101:0:101] Caught signal 11 (Segmentation fault: address not mapped to object)\n" +
				"CUDA error: an illegal memory access was encountered at 0x00007f00\n",
			"the job failed",
		},
		"two hosts crash, and a frame with no tag gives the cause": {
			"[gpu1:101:0:101] Caught signal 11 (Segmentation fault)\n[gpu2:201:0:201] Caught signal 11 (Segmentation fault)\n" +
				" 1 0x0000000000122927 rasMsgHandlePeersUpdate()  /opt/nccl/lib/libnccl.so\n",
			"processes on gpu1, gpu2 failed",
		},
	} {
		if got := describeReport(read(t, c.log)); !strings.HasPrefix(got, c.want) {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
