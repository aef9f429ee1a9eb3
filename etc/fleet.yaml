# A small fleet to try things on: `placement apply etc/fleet.yaml`. See docs/fleet-files.md.

pools:
  # An agent on these hosts would report dedicated CPUs, and keep two for the system. This file
  # stands in for the agents, and so says the same under `trees`. See docs/pools.md.
  pinned:
    hosts: compute-[1-4]
    cpu_manager_policy: static
    reserved_cpus: "0,8"

trees:
  # Two NUMA nodes of four cores each, and an FPGA slot on the second.
  # `$host` is each host's name, and `cores` lists the CPU ids of each core's threads.
  - hosts: compute-[1-4]
    traits: [COMPUTE_NODE, HW_CPU_X86_AVX2]
    aggregates: [&storage 7c0e5b1a-3d52-4f86-9a41-b8d2e6f03c97]
    children:
      - name: $host:numa0
        traits: [HW_NUMA_ROOT]
        inventories:
          PCPU: {total: 8, reserved: 2}
          MEMORY_MB: 32768
        cpus:
          cores: [[0, 8], [1, 9], [2, 10], [3, 11]]
          reserved: [0, 8]
      - name: $host:numa1
        traits: [HW_NUMA_ROOT]
        inventories:
          PCPU: 8
          MEMORY_MB: 32768
        cpus:
          cores: [[4, 12], [5, 13], [6, 14], [7, 15]]
        children:
          - name: $host:fpga0
            traits: [CUSTOM_FUNCTION_SSL]
            inventories:
              FPGA_CONTEXT: 1

  # Shared CPUs, overcommitted four times.
  - &general
    hosts: general-[01-02]
    traits: [COMPUTE_NODE]
    aggregates: [*storage]
    inventories:
      VCPU: {total: 32, allocation_ratio: 4.0}
      MEMORY_MB: {total: 131072, reserved: 4096}

  # The same kind of host, but disabled.
  - <<: *general
    hosts: general-03
    enabled: false
    reason: Waiting for a new fan

  # A sharing provider: a disk that every host in the aggregate can use.
  - name: shared-disk
    traits: [MISC_SHARES_VIA_AGGREGATE]
    aggregates: [*storage]
    inventories:
      DISK_GB: 20000
