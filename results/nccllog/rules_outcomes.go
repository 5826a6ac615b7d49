package nccllog

// outcomeRules are about how a job ends, where nothing says why.
var outcomeRules = []rule{
	{
		id:      "wrong-data",
		sure:    []string{"Out of bounds values : * FAILED"},
		cause:   "a collective returned wrong data",
		usually: "this NCCL release has a bug, or P2P over PCIe corrupts it",
		fix: "try another NCCL release, since several have had such bugs, above all at sizes of 2 GiB and more\n" +
			"do not force the LL128 protocol, and rerun with NCCL_PROTO=^LL128; " +
			"if the data is still wrong, find the faulty GPU or link with \"ncclbench locate\"",
	},
	{
		id:    "kernel-wrong-data",
		seen:  "Wrong data in a run with `--kernel` or `-D`",
		cause: anyKernel + " gave wrong data",
		fix: "in a kernel of your own, look at the barriers, the indexes, the sum and the type\n" +
			"to rule the machine out, run the same command without --kernel or -D",
	},
	{
		id:    "kernel-fault",
		seen:  "A bad access or a failed assertion in a run with `--kernel` or `-D`",
		cause: anyKernel + " faulted",
		fix: "in a kernel of your own, check the bounds and the alignment; compute-sanitizer finds the line\n" +
			"to rule the machine out, run the same command without --kernel or -D",
	},
	{
		id:    "below-floor",
		sure:  []string{"Avg bus bandwidth * FAILED"},
		cause: "the average bus bandwidth is below NCCL_TESTS_MIN_BW",
		fix:   "find the slow GPU, link or node with \"ncclbench locate\"",
	},
	{
		id: "ras-crash",
		weak: []string{
			" rasMsg*(", " rasThreadMain*(", " rasConn*(", " rasLink*(",
			" rasPeers*(", " rasNet*(", " rasSock*(", " rasColl*(",
		},
		cause: "NCCL crashed in its RAS thread",
		fix:   "set NCCL_RAS_ENABLE=0, or try another NCCL release",
	},
	{
		id: "nccl-bug",
		family: []string{
			"Proxy append", "P2p schedule creation has bugs", "Internal error",
			"ran out of channel space", "Inactive op has next set",
			"List loop at element", "reqSize is", "Unknown pattern", "Could not find pool of op",
			"list loop at element", "of pool * has been lost",
			"Error freeing shared buffer", "Unable to post incomplete proxy op",
			"neither send or recv", "Mismatched response size",
			"already completed opId", "doesn't match any expected response",
			"Couldn't find opId", "Attempting to dequeue",
			"[Service thread] Unknown command", "Invalid regBufType", "Unknown collnet pattern", "Unknown collective",
			"PXN should not use host buffers", "ProxyConnect: respSize",
			"already connected sendComm", "Listencomm in unknown state",
			"Cannot store sizes of", "Unknown device code index", "uninitialized netPlugin", "ncclProxyConnect: ",
		},
		cause:       "NCCL has a bug: one of its own checks failed",
		fix:         "try another NCCL release, and report it with the log",
		otherCauses: []string{"the ranks disagree on their calls or settings: compare them"},
	},
	{
		id:   "limits",
		weak: []string{"ncclCommInitRank*unhandled system error"},
		cause: "a system call failed during set-up, as when a job outgrows the open-file limit, " +
			"the stack limit or /dev/shm",
		fix: "check ulimit -n, ulimit -s and df /dev/shm inside the job; " +
			"\"ncclbench doctor\" compares them with the job's size",
		detail: openFilesDetail,
	},
	{
		id: rulePeerGone,
		echo: append(completionStatus("5"),
			"Connection closed by remote peer", "Socket recv failed while polling for opId",
			"Failed to execute operation * from rank",
			"Call to * failed : Connection reset by peer", "Call to * failed : Broken pipe",
			"remote process exited or there was a network error", "ncclRemoteError",
			"Error encountered progressing operation",
			"Proxy Call to rank * failed", "ncclProxyClient* failed", "ncclProxyCallBlockingUDS*failed",
			"socket progress error",
			"ncclAsyncJobComplete", "ncclCommSetAsyncError", "[Service thread] Accept failed",
			"[Service thread] Could not receive",
			"Connection closed by peer", "gloo/transport/*Connection reset by peer",
			"recvValue failed", "Broken pipe (32)", "NCCL communicator was aborted",
			"is in abort state", "commReclaim: ", "commDestroySync: ", "ncclProxyStop: ", "DistNetworkError",
			"Saw abortFlag while waiting", "[Proxy thread error]", "hostStreamPlanCallback() failed",
			"Horovod has been shut down", "JAX distributed service detected fatal errors", "RendezvousClosedError",
			"Failed to recv, got 0 bytes", "Failed to send, sent 0 bytes", "TCPStore server has shut down too early",
			"remote process exiting prematurely",
		),
		cause:   "a peer went away, and nothing logged says why",
		usually: "it failed first, or was killed for lack of host memory",
		fix: "look at the log of the rank that ended first, and for the out-of-memory killer in its host's dmesg\n" +
			"if no rank failed, check that none exits early, and suspect the network: " +
			"check NCCL_SOCKET_IFNAME, the firewall and the MTU, and on RDMA the links (ibstat, " +
			"ib_write_bw) and ACS\n" +
			"during set-up, another program, such as a port scanner, may have connected: " +
			"NCCL ignores stray connections from 2.27.3 on",
	},
	{
		id: ruleHang,
		symptom: []string{
			"Watchdog caught collective operation timeout", "Test timeout (*)",
			"ranks have not submitted*Stalled ranks",
			"One or more tensors were submitted to be reduced", "Received a dump signal due to",
			"watchdog got stuck for",
			"failed to pass monitoredBarrier", "Timed out waiting * for * operation to complete", "before timing out",
			"WorkNCCL::checkTimeout", "Heartbeat monitor timed out", "Watchdog timeout (self.watchdog_timeout",
			"RPC call to * timed out", "Engine iteration timed out",
			"RayChannelTimeoutError", "could finish the model loading, but",
			"Termination timeout for `*Exiting", "Barrier timed out",
			"Application timeout caused pair closure", "collective operation timeout", "WorkNCCL(*) ran for",
			"Some NCCL operations have failed or timed out", "timed out in monitoredBarrier", "NCCL timeout in",
			"failure detected by watchdog at work", "Exception (either an error or timeout) detected by watchdog",
			"Timeout at NCCL work",
			"Operation timed out!",
		},
		cause:   "a collective did not finish in time",
		usually: "a rank is busy for longer than the timeout, as in loading, compiling, saving or evaluating",
		fix:     "see the log of the rank that does not wait, and raise the timeout",
		otherCauses: []string{
			"the ranks make different calls, as with uneven batches or code for rank 0 alone; " +
				"if so, py-spy dump shows them in different places",
			"P2P or the network is blocked; if so, the very first collective hangs; " +
				"if NCCL_P2P_DISABLE=1 cures it, turn off ACS or boot with iommu=pt; " +
				"between hosts, check NCCL_SOCKET_IFNAME and the firewall",
			"a rank died or its GPU failed; if so, its log ends earlier, " +
				"or dmesg has the out-of-memory killer or Xid lines",
			"NCCL or the program's own all-reduce has a bug; " +
				"if so, another NCCL release, or running without CUDA graphs or that all-reduce, cures it",
		},
	},
	{
		id: ruleCrash,
		symptom: []string{
			"Exception raised from * (most recent call first)", "frame #0: c10::Error::Error",
			"Segmentation fault", "(SIGSEGV)", "signal SIGSEGV", "SIGSEGV received", "SIGSEGV (0x",
			"Caught signal ", "exitcode: -11)", "Floating point exception", "(SIGFPE)",
			"Illegal instruction", "(SIGILL)", "double free or corruption", "free(): ", "malloc(): ", "realloc(): ",
			"munmap_chunk(): ", "malloc_consolidate(): ", "corrupted double-linked list", "corrupted size vs",
			"stack smashing detected", "buffer overflow detected",
		},
		cause:   "a process crashed",
		usually: "NCCL or another native library has a bug that a newer release fixes",
		fix: "if the backtrace has frames of libnccl or of a network plugin, try another NCCL release, " +
			"and NCCL_NET_PLUGIN=none\n" +
			"before NCCL 2.28, ulimit -s unlimited crashes set-up: use ulimit -s 8192; " +
			"also try NCCL_CUMEM_HOST_ENABLE=0, and check that /dev/shm has room\n" +
			"new GPUs need a new NCCL; in a VM, also try NCCL_P2P_DISABLE=1, " +
			"and with NVLink between hosts NCCL_MNNVL_ENABLE=0",
	},
	{
		id:      ruleOwnFailure,
		symptom: []string{"# Test NCCL failure: ", "ncclbench: "},
	},
	{
		id:          "system-error",
		infoSymptom: []string{"-> 2 [Async thread]"},
		symptom:     []string{"unhandled system error", "ncclSystemError"},
		cause:       "a system call failed inside NCCL",
		usually:     "/dev/shm is too small or, between hosts, NCCL chose the wrong interface",
		fix: "check df /dev/shm, " +
			"and in Docker use --shm-size=1g or --ipc=host; \"ncclbench doctor\" tests for this and the rest",
		otherCauses: []string{
			"NCCL chose the wrong interface, or a firewall is in the way; if so, it needs several hosts to fail; " +
				"set NCCL_SOCKET_IFNAME",
			"RDMA does not work, or ulimit -l is too low for it; if so, NCCL_IB_DISABLE=1 cures it",
			"a peer had already died: see its log",
		},
	},
	{
		id:          "cuda-error",
		infoSymptom: []string{"-> 1 [Async thread]"},
		symptom:     []string{"unhandled cuda error", "ncclUnhandledCudaError"},
		cause:       "a CUDA call failed inside NCCL",
		usually:     "the GPU is out of memory, or this NCCL's build does not fit the driver or the GPU",
		fix: "watch nvidia-smi, and leave room for NCCL's buffers; " +
			"\"ncclbench doctor\" tests the machine",
		otherCauses: []string{
			"the driver is older than NCCL's CUDA, or NCCL is too old for the GPU; if so, any all-reduce fails; " +
				"install a build that fits nvidia-smi",
			"P2P, NVLS or cuMem does not work here; " +
				"if so, NCCL_P2P_DISABLE=1, NCCL_NVLS_ENABLE=0 or NCCL_CUMEM_HOST_ENABLE=0 cures it",
			"a rank uses the wrong GPU, or sees only its own: " +
				"set its device by its local rank, and give the ranks of a host the same CUDA_VISIBLE_DEVICES",
			"one of the program's kernels had failed; if so, CUDA_LAUNCH_BLOCKING=1 moves the error there",
		},
	},
	{
		id:          "invalid-usage",
		infoSymptom: []string{"-> 4 [Async thread]", "-> 5 [Async thread]"},
		symptom: []string{
			"ncclInvalidUsage", "NCCL error*invalid usage", "NCCL Error*invalid usage",
			"failed: invalid usage", "NCCL failure*'invalid usage",
		},
		cause:   "NCCL rejected the way in which it was used",
		usually: "two ranks are on one GPU",
		fix: "start no more ranks on a host than it has GPUs, " +
			"and set each rank's device by its local rank",
		otherCauses: []string{
			"the ranks disagree on a call or a setting; if so, TORCH_DISTRIBUTED_DEBUG=DETAIL or their logs show it",
			"NCCL_NET names a network that is missing; if so, unsetting it cures it",
		},
	},
	{
		id:          "internal-error",
		infoSymptom: []string{"-> 3 [Async thread]"},
		symptom: []string{
			"ncclInternalError", "NCCL error*internal error", "NCCL Error*internal error", "failed: internal error",
		},
		cause:   "one of NCCL's own checks failed",
		usually: "it found no network interface, or the wrong one",
		fix:     "set NCCL_SOCKET_IFNAME to an interface that joins all hosts",
		otherCauses: []string{
			"the hosts differ in NCCL's version or settings: compare their logs",
			"two ranks are on one GPU: print each rank's device",
			"the topology is unusual, or the file of NCCL_TOPO_FILE is faulty, or NCCL has a bug; " +
				"if so, another NCCL release cures it",
		},
	},
	{
		id:      "cuda-call",
		symptom: []string{"CUDA error: ", "CUBLAS_STATUS_", "cuDNN error: ", "Triton Error [CUDA]"},
		cause:   "one of the program's own CUDA calls failed",
		usually: "an earlier kernel was given bad shapes or indexes, or the GPU is nearly full",
		fix:     "rerun with CUDA_LAUNCH_BLOCKING=1 to find it, and check that the CUDA libraries are of one version",
	},
	{
		// This rule has no cause: a job that was stopped from outside is explained as one that may have hung.
		id: ruleInterrupted,
		symptom: []string{
			"KeyboardInterrupt", "CANCELLED AT", "received death signal", "Received * death signal",
			"SignalException: Process * got signal",
		},
	},
	{
		id: ruleWorkerDied,
		symptom: []string{
			"died unexpectedly", "A worker died or was killed", "Engine core initialization failed",
			"WorkerProc initialization failed",
			"WorkerProc failed to start", "EngineDeadError", "Engine process failed to start",
			"Received sigquit from a child", "scheduler is dead",
			"DataLoader worker (pid*exited unexpectedly", "ChildFailedError", "ProcessExitedException",
		},
		cause:   "a worker process ended, and its parent does not say why",
		usually: "it was killed for lack of host memory or of room in /dev/shm",
		fix: "look for the worker's own error earlier in this log or in its own log; " +
			"if it has none, look for the out-of-memory killer in dmesg, and check df /dev/shm",
	},
	{
		id: ruleUnknown,
		symptom: []string{
			"Test NCCL failure", "Test CUDA failure", " pid *: Test failure",
			"NCCL error", "NCCL failure", "ncclCommInitRank failed",
			"Cuda failure", "mpirun detected that one or more processes exited", "mpirun noticed that process rank",
			"BAD TERMINATION OF ONE OF YOUR APPLICATION PROCESSES", "srun: error: *: task",
			"CUDA_ERROR_", "HIP error", "HIP failure",
			"DistBackendError", "RuntimeError: ", "Traceback (most recent call last)",
			"terminate called", "core dumped", "(SIGABRT)",
			"signal SIGABRT", "SIGABRT received", "Fatal Python error", "Process received signal",
			"==== backtrace", "failed (exitcode: ",
			"exits with return code", "exited with exit code", "non-zero exit code",
			"exited on signal", "terminated with signal",
			"terminated with exit code", "MPI_ABORT was invoked", "UCX  ERROR",
			"NCCL operation * failed", "Failed, NCCL", "Failed: Cuda error",
			"line *: * Killed", "Assertion * failed", "NCCL Error ",
			"Error invoking NCCL",
		},
		fix: "\"ncclbench doctor\" tests the machine, and finds the NCCL setting that avoids a failure if there is one",
	},
	{
		id: ruleException,
		symptom: []string{
			"KeyError: ", "ValueError: ", "TypeError: ", "IndexError: ",
			"AssertionError", "AttributeError: ", "NameError: ",
			"FileNotFoundError: ", "ModuleNotFoundError: ", "ImportError: ",
			"OSError: ", "ZeroDivisionError: ", "NotImplementedError",
			"StopIteration", "EOFError", "PermissionError: ",
			"UnboundLocalError: ", "RecursionError: ", "UnpicklingError: ",
			"PicklingError: ", "JSONDecodeError: ", "UnicodeDecodeError: ",
			"FileExistsError: ", "IsADirectoryError: ", "OverflowError: ",
		},
		cause: "the program raised an exception of its own",
		fix:   "read its traceback: the other ranks' timeouts and lost connections only follow from it",
	},
}
