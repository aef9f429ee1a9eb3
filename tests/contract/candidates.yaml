providers:
  host: {aggregates: [san], traits: [COMPUTE_NODE]}
  node0: {parent: host, traits: [HW_NUMA_ROOT], PCPU: {total: 5, reserved: 2, allocation_ratio: 1.5}}
  node1: {parent: host, traits: [HW_NUMA_ROOT], PCPU: 2}
  gpu: {parent: node1, PGPU: 1}
  pool: {aggregates: [san], traits: [MISC_SHARES_VIA_AGGREGATE], DISK_GB: 500}

tests:
- name: an answer has requests, their mappings, and summaries of whole trees
  GET: /allocation_candidates?resources=DISK_GB:20&resources_cpu=PCPU:4
  response_json_paths:
    $:
      allocation_requests:
      - allocations:
          <pool>: {resources: {DISK_GB: 20}}
          <node0>: {resources: {PCPU: 4}}
        mappings: {"": [<pool>], _cpu: [<node0>]}
      provider_summaries:
        <host>:
          resources: {}
          traits: [COMPUTE_NODE]
          parent_provider_uuid: null
          root_provider_uuid: <host>
        <node0>: &node
          resources: {PCPU: {capacity: 4, used: 0}}
          traits: [HW_NUMA_ROOT]
          parent_provider_uuid: <host>
          root_provider_uuid: <host>
        <node1>: {<<: *node, resources: {PCPU: {capacity: 2, used: 0}}}
        <gpu>:
          resources: {PGPU: {capacity: 1, used: 0}}
          traits: []
          parent_provider_uuid: <node1>
          root_provider_uuid: <host>
        <pool>:
          resources: {DISK_GB: {capacity: 500, used: 0}}
          traits: [MISC_SHARES_VIA_AGGREGATE]
          parent_provider_uuid: null
          root_provider_uuid: <pool>

- name: a group without resources ties a device to a node, and shows only in the mappings
  GET: /allocation_candidates?resources_gpu=PGPU:1&required_numa=HW_NUMA_ROOT&same_subtree=_gpu,_numa&group_policy=isolate
  response_json_paths:
    $.allocation_requests:
    - allocations: {<gpu>: {resources: {PGPU: 1}}}
      mappings: {_gpu: [<gpu>], _numa: [<node1>]}

- name: a candidate can be claimed as it stands
  PUT: /allocations/<guest>
  data:
    allocations: $RESPONSE['$.allocation_requests[0].allocations']
    mappings: $RESPONSE['$.allocation_requests[0].mappings']
    consumer_generation: null
    project_id: garden
    user_id: ann
    consumer_type: INSTANCE
  status: 204

- name: then nothing is left to offer
  GET: /allocation_candidates?resources=PGPU:1
  response_json_paths:
    $: {allocation_requests: [], provider_summaries: {}}

- name: a query must ask for resources
  GET: /allocation_candidates?limit=1
  status: 400
  response_json_paths:
    $.errors[0].code: placement.query.missing_value

- name: root_required may be given only once
  GET: /allocation_candidates?resources=PCPU:1&root_required=COMPUTE_NODE&root_required=HW_NUMA_ROOT
  status: 400
  response_json_paths:
    $.errors[0].code: placement.query.duplicate_key

- name: root_required cannot both want and forbid a trait
  GET: /allocation_candidates?resources=PCPU:1&root_required=COMPUTE_NODE,!COMPUTE_NODE
  status: 400
  response_json_paths: &bad-value
    $.errors[0].code: placement.query.bad_value

- name: same_subtree must name groups of the query
  GET: /allocation_candidates?resources_a=PCPU:1&same_subtree=_a,_b
  status: 400
  response_json_paths: *bad-value

- name: a group without resources must be in a same_subtree
  GET: /allocation_candidates?resources=PCPU:1&required_numa=HW_NUMA_ROOT
  status: 400
  response_json_paths: *bad-value

- name: two suffixed groups need a policy, even if one has no resources
  GET: /allocation_candidates?resources_a=PCPU:1&required_b=HW_NUMA_ROOT&same_subtree=_a,_b
  status: 400
  response_json_paths:
    $.errors[0].detail: /group_policy/
