providers:
  host: {aggregates: [san], traits: [COMPUTE_NODE]}
  node0: {parent: host, traits: [HW_NUMA_ROOT], PCPU: 3}
  node1: {parent: host, traits: [HW_NUMA_ROOT], PCPU: 2}
  slot: {parent: node1, traits: [CUSTOM_FUNCTION_SSL], FPGA_CONTEXT: 1}
  pool: {aggregates: [san], traits: [MISC_SHARES_VIA_AGGREGATE], DISK_GB: 500}

tests:
- name: a dry run gives placements
  POST: /schedule
  data: &request
    groups: &groups
      app:
        resources: {PCPU: 2, FPGA_CONTEXT: 1, DISK_GB: 20}
        preferred: [CUSTOM_FUNCTION_SSL, HW_CPU_X86_AVX2]
      sidecar: {resources: {PCPU: 1}}
    topology_policy: single-numa-node
    member_of: [<san>]
    root_required: [COMPUTE_NODE, "!HW_CPU_X86_AVX2"]
    in_tree: <slot>
  response_json_paths:
    $.placements.`len`: 1
    $.placements[0].host: {uuid: <host>, name: host}
    $.placements[0].allocations: &allocations
      <node0>: {resources: {PCPU: 1}}
      <node1>: {resources: {PCPU: 2}}
      <slot>: {resources: {FPGA_CONTEXT: 1}}
      <pool>: {resources: {DISK_GB: 20}}
    $.placements[0].mappings.sidecar: [<node0>]
    $.placements[0].mappings.app.`len`: 3
    $.placements[0].numa_nodes: {app: [<node1>], sidecar: [<node0>]}
    $.placements[0].preferred_met: [CUSTOM_FUNCTION_SSL]

- name: and claims nothing
  GET: /consumers
  response_json_paths:
    $: {consumers: [], next: null}

- name: with a consumer it claims
  POST: /schedule
  data: &claim
    <<: *request
    consumers: &pod [{uuid: <pod>, project_id: research, user_id: batch, consumer_type: POD}]
  response_json_paths: &claimed
    $.placements[0].consumer: <pod>
    $.placements[0].allocations: *allocations

- name: the same claim gets the same answer
  POST: /schedule
  data: *claim
  response_json_paths: *claimed

- name: it is a claim like any other
  GET: /allocations/<pod>
  response_json_paths:
    $.consumer_generation: 1
    $.consumer_type: POD
    $.project_id: research
    $.allocations.`len`: 4

- name: the same consumer with another request
  POST: /schedule
  data: {groups: &one {app: {resources: {PCPU: 1}}}, consumers: *pod}
  status: 409
  response_json_paths:
    $.errors[0].code: placement.schedule.consumer_taken

- name: a dry run that does not fit is explained
  POST: /schedule
  data: {groups: &three {app: {resources: {PCPU: 3}}}}
  response_json_paths:
    $.placements: []
    $.explanation: &why
      fits: false
      ever_fits: true
      blocked_by: 3 PCPU free in all
      near_misses: [host has 2 PCPU free; 3 wanted]
      steps:
      - {constraint: any host, hosts_left: 1}
      - {constraint: 3 PCPU free in all, hosts_left: 0}

- name: a claim that does not fit is refused with the same
  POST: /schedule
  data: {groups: *three, consumers: [&other {uuid: <other>, project_id: p, user_id: u}]}
  status: 409
  response_json_paths:
    $.errors[0].code: placement.schedule.no_fit
    $.errors[0].explanation: *why

- name: an aggregate that no host is in
  POST: /schedule
  data: {groups: *one, member_of: [<elsewhere>]}
  response_json_paths:
    $.explanation.blocked_by: a host in aggregate <elsewhere>
    $.explanation.ever_fits: false

- name: a tree that does not exist
  POST: /schedule
  data: {groups: *one, in_tree: <nobody>}
  response_json_paths:
    $.explanation.blocked_by: the host of <nobody>

- name: a forbidden trait
  POST: /schedule
  data: {groups: {app: {resources: {PCPU: 1}, forbidden: [HW_NUMA_ROOT]}}}
  response_json_paths:
    $.placements: []

- name: no groups
  POST: /schedule
  data: {limit: 1}
  status: 400
  response_strings: [groups]

- name: empty groups
  POST: /schedule
  data: {groups: {}}
  status: 400
  response_strings: [groups]

- name: a group without resources
  POST: /schedule
  data: {groups: {app: {resources: {}}}}
  status: 400
  response_strings: [resources]

- name: a group name with a space
  POST: /schedule
  data: {groups: {my app: {resources: {PCPU: 1}}}}
  status: 400
  response_strings: [letters]

- name: an amount of zero
  POST: /schedule
  data: {groups: {app: {resources: {PCPU: 0}}}}
  status: 400
  response_strings: [PCPU]

- name: an unknown class
  POST: /schedule
  data: {groups: {app: {resources: {CUSTOM_NONE: 1}}}}
  status: 400
  response_strings: [CUSTOM_NONE]

- name: an unknown required trait
  POST: /schedule
  data: {groups: {app: {resources: {PCPU: 1}, required: [CUSTOM_NONE]}}}
  status: 400
  response_strings: [CUSTOM_NONE]

- name: an unknown forbidden trait
  POST: /schedule
  data: {groups: {app: {resources: {PCPU: 1}, forbidden: [CUSTOM_NONE]}}}
  status: 400
  response_strings: [CUSTOM_NONE]

- name: an unknown preferred trait
  POST: /schedule
  data: {groups: {app: {resources: {PCPU: 1}, preferred: [CUSTOM_NONE]}}}
  status: 400
  response_strings: [CUSTOM_NONE]

- name: an unknown root trait
  POST: /schedule
  data: {groups: *one, root_required: [CUSTOM_NONE]}
  status: 400
  response_strings: [CUSTOM_NONE]

- name: a trait both required and forbidden
  POST: /schedule
  data: {groups: {app: {resources: {PCPU: 1}, required: [COMPUTE_NODE], forbidden: [COMPUTE_NODE]}}}
  status: 400
  response_strings: [both required and forbidden]

- name: an unknown policy
  POST: /schedule
  data: {groups: *one, topology_policy: tight}
  status: 400
  response_strings: [topology_policy, single-numa-node]

- name: an unknown strategy
  POST: /schedule
  data: {groups: *one, strategy: random}
  status: 400
  response_strings: [strategy, spread]

- name: an unknown affinity
  POST: /schedule
  data: {groups: *one, affinity: near}
  status: 400
  response_strings: [affinity, same-host]

- name: an unknown field
  POST: /schedule
  data: {groups: *one, policy: none}
  status: 400
  response_strings: [policy]

- name: an aggregate that is no uuid
  POST: /schedule
  data: {groups: *one, member_of: [rack]}
  status: 400
  response_strings: [member_of]

- name: a limit of zero
  POST: /schedule
  data: {groups: *one, limit: 0}
  status: 400
  response_strings: [limit]

- name: a ttl of zero
  POST: /schedule
  data: {groups: *one, ttl: 0, consumers: [*other]}
  status: 400
  response_strings: [ttl]

- name: a ttl of two years
  POST: /schedule
  data: {groups: *one, ttl: 63072000, consumers: [*other]}
  status: 400
  response_strings: [ttl]

- name: an empty list of consumers
  POST: /schedule
  data: {groups: *one, consumers: []}
  status: 400
  response_strings: [consumers]

- name: a consumer twice
  POST: /schedule
  data: {groups: *one, consumers: [*other, *other]}
  status: 400
  response_strings: [twice]

- name: a consumer without a project
  POST: /schedule
  data: {groups: *one, consumers: [{uuid: <other>, user_id: u}]}
  status: 400
  response_strings: [project_id]
