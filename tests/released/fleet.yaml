# Every key and shorthand of a released fleet file. Add to it, and never take away.
x-disk: &storage 7c0e5b1a-3d52-4f86-9a41-b8d2e6f03c97

pools:
  pinned:
    hosts: compute-[1-3]
    cpu_manager_policy: Static
    kube_reserved_cpu: 500m
    system_reserved_cpu: "1"
    reserved_cpus: "0,4"
    topology_policy: dynamic

trees:
  - &compute
    hosts: compute-[1-2]
    traits: [COMPUTE_NODE]
    aggregates: [*storage]
    children:
      - name: numa0
        traits: [HW_NUMA_ROOT]
        inventories:
          PCPU: {total: 4, reserved: 2}
          MEMORY_MB: 8192
        cpus: {cores: [[0, 4], [1, 5]], reserved: [0, 4]}
      - name: ${host}:numa1
        traits: [HW_NUMA_ROOT]
        inventories: {PCPU: 4, MEMORY_MB: 8192}
        cpus: {cores: [[2, 6], [3, 7]]}
        children:
          - name: $host:fpga0
            traits: [CUSTOM_FUNCTION_SSL, CUSTOM_FUNCTION_ZIP]
            inventories: {FPGA_CONTEXT: 1}
  - <<: *compute
    hosts: compute-3
    enabled: false
    reason: Waiting for a new fan
  - name: shared-disk
    uuid: 0b6f3c1d-8e27-4a95-b4d0-5c7a9e12f368
    traits: [MISC_SHARES_VIA_AGGREGATE]
    aggregates: [*storage]
    inventories:
      DISK_GB: {total: 1000, reserved: 10, min_unit: 2, max_unit: 500, step_size: 2,
                allocation_ratio: 1.5}
