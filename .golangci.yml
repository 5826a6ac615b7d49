version: "2"
run:
  tests: true
linters:
  default: standard
  enable:
    - depguard
    - errorlint
    - lll
    - misspell
    - nilerr
    - revive
    - unconvert
    - unparam
  settings:
    lll:
      line-length: 120
    # docs/architecture.md explains these rules. A name that ends in $ is that package alone;
    # any other includes its sub-packages.
    depguard:
      rules:
        mains:
          files: ["${base-path}/cmd/*/*.go", "!$test"]
          allow: [ncclbench/cmd/internal/cli]
        cli:
          files: ["${base-path}/cmd/internal/**", "!$test"]
          deny:
            - {pkg: github.com/NVIDIA, desc: NVML belongs in ncclbind/gpuinfo}
            - {pkg: ncclbench/bench/backend, desc: commands measure through bench/run}
        commands:
          files: ["${base-path}/cmd/internal/**", "!${base-path}/cmd/internal/cli/**", "!$test"]
          deny:
            - {pkg: ncclbench/cmd/internal/command, desc: only cli knows the commands}
        console:
          files: ["${base-path}/cmd/internal/console/**", "!$test"]
          deny:
            - {pkg: ncclbench/cmd, desc: the console is what the rest of cmd is built on}
        flags:
          files: ["${base-path}/cmd/internal/flags/**", "!$test"]
          deny:
            - {pkg: ncclbench/cmd/internal/files, desc: files is built on flags}
            - {pkg: ncclbench/cmd/internal/output, desc: output is built on flags}
        files:
          files: ["${base-path}/cmd/internal/files/**", "!$test"]
          deny:
            - {pkg: ncclbench/cmd/internal/output, desc: output is built on files}
        libraries:
          files: ["!${base-path}/cmd/**", "!${base-path}/scripts/**", "!$test"]
          deny:
            - {pkg: github.com/spf13, desc: flags belong in cmd/internal}
        no-printing:
          files: ["${base-path}/bench/**", "${base-path}/launcher/**", "${base-path}/ncclbind/**", "!$test"]
          deny:
            - {pkg: ncclbench/results/export, desc: return records and answers; the commands pick the writers}
            - {pkg: ncclbench/results/report, desc: return records and answers; the commands pick the writers}
            - {pkg: ncclbench/results/table, desc: return records and answers; the commands pick the writers}
            - {pkg: ncclbench/results/grid, desc: return records and answers; the commands pick the writers}
            - {pkg: github.com/olekukonko/tablewriter, desc: return records and answers; results prints them}
        workloads:
          files:
            - "${base-path}/bench/**"
            - "!${base-path}/bench/{run,experiment,tune,locate,checkup,accept,record}/**"
            - "!$test"
          deny:
            - {pkg: ncclbench/launcher, desc: a workload asks for a job through bench.Job}
            - {pkg: ncclbench/ncclbind, desc: a workload asks for GPUs through backend.Backend}
            - {pkg: ncclbench/bench/run, desc: bench/run is built on the workloads}
            - {pkg: github.com/NVIDIA, desc: NVML belongs in ncclbind/gpuinfo}
        front-door:
          files: ["${base-path}/bench/run/**", "!$test"]
          deny:
            - {pkg: ncclbench/bench/experiment, desc: it is built on bench/run}
            - {pkg: ncclbench/bench/tune, desc: it is built on bench/run}
            - {pkg: ncclbench/bench/locate, desc: it is built on bench/run}
            - {pkg: ncclbench/bench/checkup, desc: it is built on bench/run}
            - {pkg: ncclbench/bench/accept, desc: it is built on bench/run}
        sockets:
          files: ["${base-path}/bench/**", "!${base-path}/bench/internal/host/**", "!$test"]
          deny:
            - {pkg: net$, desc: only the CPU backend and the launcher open sockets}
        launcher:
          files: ["${base-path}/launcher/**", "!$test"]
          list-mode: lax
          allow: [ncclbench/ncclbind/gpuinfo/inventory]
          deny:
            - {pkg: ncclbench/bench, desc: the launcher knows nothing of collectives}
            - {pkg: ncclbench/ncclbind, desc: the launcher knows nothing of CUDA}
        ncclbind:
          files: ["${base-path}/ncclbind/**", "!$test"]
          list-mode: lax
          allow: [ncclbench/bench/backend, ncclbench/bench/pattern]
          deny:
            - {pkg: ncclbench/bench, desc: ncclbind knows nothing of workloads}
            - {pkg: ncclbench/launcher, desc: ncclbind knows nothing of jobs}
        results:
          files: ["${base-path}/results/**", "!$test"]
          deny:
            - {pkg: github.com/NVIDIA, desc: results are read on machines with no GPU}
            - {pkg: ncclbench/bench, desc: results imports nothing else of ours}
            - {pkg: ncclbench/launcher, desc: results imports nothing else of ours}
            - {pkg: ncclbench/ncclbind, desc: results imports nothing else of ours}
        foundations:
          files: ["${base-path}/results/{answer,units,stats}/**", "!$test"]
          list-mode: lax
          allow: [ncclbench/results/units]
          deny:
            - {pkg: ncclbench/results/, desc: the judges and the writers are built on this package}
        compare:
          files: ["${base-path}/results/compare/**", "!$test"]
          deny:
            - {pkg: ncclbench/results/fleet, desc: fleet is built on compare}
        fleet:
          files: ["${base-path}/results/fleet/**", "!$test"]
          deny:
            - {pkg: ncclbench/results/fleet/survey$, desc: each question about a fleet stands alone}
            - {pkg: ncclbench/results/fleet/trend$, desc: each question about a fleet stands alone}
            - {pkg: ncclbench/results/fleet/check$, desc: each question about a fleet stands alone}
        readers:
          files: ["${base-path}/results/{trace,nccllog}/**", "!$test"]
          deny:
            - {pkg: ncclbench/results/diagnosis, desc: the diagnosis is built on the readers}
  exclusions:
    presets:
      - std-error-handling
    rules:
      # Tests quote whole lines of logs and of output.
      - {path: _test\.go, linters: [lll]}
formatters:
  enable:
    - gofmt
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
