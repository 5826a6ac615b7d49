package nccllog

// noticeRules are about what NCCL survives.
var noticeRules = []rule{
	{
		id:     "nvls-off",
		notice: []string{"Proceeding without NVLS support"},
		cause: "NVLink SHARP (NVLS) multicast is broken, so NCCL ran without it, more slowly; " +
			"from 2.29 on this is an error",
		fix: "reboot, or stop Fabric Manager, reset the GPUs and start it",
	},
	{
		id:     "cumem-host-off",
		notice: []string{"cuMem host allocations do not appear to be working"},
		cause:  "NCCL's cuMem host allocations do not work here, so it uses /dev/shm instead",
		fix:    "in Docker add --cap-add SYS_NICE, or set NCCL_CUMEM_HOST_ENABLE=0 on every rank",
	},
	{
		id: "bridges",
		notice: []string{
			"NET/Socket : Using*]br-", "NET/Socket : Using*]veth", "NET/Socket : Using*]docker",
			"NET/Socket : Using*]virbr", "NET/Socket : Using*]cni",
			"NET/Socket : Using*]flannel", "NET/Socket : Using*]cali", "NET/Socket : Using*]lxc",
		},
		cause: "NCCL's sockets include a container's bridge or virtual link, which other hosts cannot reach; " +
			"a job of several hosts then hangs or fails",
		fix: "set NCCL_SOCKET_IFNAME to the interface that joins the hosts",
	},
	{
		id: "retries",
		notice: []string{
			"connect*returned No route to host, retrying", "connect*returned Connection timed out, retrying",
		},
		cause: "NCCL had to try again to reach a peer; " +
			"if the job hangs, it chose the wrong interface or a firewall is in the way",
		fix: "set NCCL_SOCKET_IFNAME to the interface that joins the hosts, and open all TCP ports between them",
	},
	{
		id:     "rocm-host",
		notice: []string{"Missing \"*\" from kernel command line", "Missing \"HSA_*\" from environment"},
		quotes: true,
		cause:  "RCCL lacks a setting without which it can hang",
		fix:    "add the setting that RCCL names",
	},
	{
		id:     "simple-order",
		notice: []string{"falling back to simple order", "falling back on simple ring"},
		cause:  "NCCL found no good path through the GPUs and NICs, so it may be slow",
		fix:    "upgrade NCCL; in a VM, give the real topology with NCCL_TOPO_FILE",
	},
	{
		id:     "stack",
		notice: []string{"Stack size limit (*) is unsafe"},
		cause:  "the stack limit is unsafe; this NCCL works around it, but versions before 2.28 can crash",
		fix:    "use ulimit -s 8192",
	},
	{
		id:     "fabric-degraded",
		notice: []string{"NVLink fabric health reports"},
		quotes: true,
		cause:  "the NVLink fabric is not healthy",
		fix:    "see the Fabric section of nvidia-smi -q, and the NVLink switches' logs",
	},
	{
		id: "ignored-value",
		notice: []string{
			"Invalid value * for *, using default", "Invalid NCCL_*NTHREADS",
			"is too big. Limiting value", "CTAs * is larger than ",
			"NCCL_MIN_NRINGS set to a value greater",
		},
		quotes: true,
		cause:  "NCCL ignored the value of a setting",
		fix:    "give a plain integer within its range, or unset it",
	},
	{
		id:     ruleRAS,
		seen:   "any warning from NCCL's folder `ras/`",
		quotes: true,
		cause:  "NCCL's RAS service, which only reports on a job, had an error, and the job does not need it",
		fix:    "if another job on the host holds its port, give this one its own NCCL_RAS_ADDR; or set NCCL_RAS_ENABLE=0",
	},
	{
		id:     "tuner-rules",
		notice: []string{"TUNER/ncclbench: *, so NCCL's defaults"},
		quotes: true,
		cause:  "the rules of ncclbench's tuner plugin are not in use",
		fix:    "source the env.sh that \"ncclbench tune\" wrote, on every host",
	},
	{
		id:     ruleAttention,
		quotes: true,
		cause:  "NCCL went on, but asks for attention",
		fix:    "run with NCCL_DEBUG=INFO, and read the lines around that message",
	},
	{
		id:     "size-lowered",
		notice: []string{"Reducing maxBytes to * due to memory limitation"},
		cause:  "the largest sizes did not fit in GPU memory and were left out",
		fix:    "lower the largest size (-e)",
	},
	{
		id: "harmless",
		harmless: []string{
			"Failed to open libibverbs.so", "NET/IB : Unable to open device", "NET/OFI * initialization failed",
			"NET/OFI Only EFA provider is supported", "NET/OFI No eligible providers",
			"NET/OFI Unable to find a protocol",
			"NET/OFI Failed to initialize", "Could not find: libnccl-", "Got async event : client reregistration",
			"Got async error event: client reregistration", "Got non-fatal async event",
			"GID table change", "socketFinalizeAccept: wrong magic",
			"User asked for a m*imum of * channels", "Failed to open libgdrapi.so",
			"is greater than the maximum allowed, setting",
			"Could not open XML topology file", "No NVML device handle. Skipping nvlink detection",
			"Unable to create thread context due to old driver", "Failed to initialize NET plugin ",
			"rma_socket requires GDRCopy", "lib wrapper not initialized", "NET/IB : Unable to query",
			"Could not find ncclGetVersion symbol", "ignoring NCCL_ALGO",
			"NET/OFI Initializing plugin failed", "Cannot initialize CollNet, using point-to-point",
			"is being ignored because",
			"Ignoring SHM locality", "remote FLID configured as zero", "Got async event : port active",
			"Got async error event: port active",
			"NET/OFI WARNING: ", "ncclbench: warning: ", "ncclbench: *, *s left",
			// What "ncclbench record" says in a job that goes on. Package diagnosis weighs its notices of stalls.
			"ncclbench: setting NCCL_", "ncclbench: the recorder takes the place of ", "ncclbench: adding the recorder's ",
			"ncclbench: * may pass no variables to other hosts", "ncclbench: every host and container must see ",
			"ncclbench: the job runs unrecorded ", "ncclbench: this job has CUDA graphs", "ncclbench: nothing is recorded",
			"ncclbench: no progress for ", "ncclbench: progress has resumed ",
			"not dumping topology", "No NVML, trying to use CUDA instead",
			"Continue without profiler", "Max rings reached", "Disabling other rings",
			"CC On, Multi-GPU CC Off", "NUMA auto balancing enabled",
			"is not a valid value 0/1", "RAS received unknown", "RAS thread terminating",
		},
	},
}
