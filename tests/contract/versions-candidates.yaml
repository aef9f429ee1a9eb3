# Each change to allocation candidates, seen from the version before it and from its own.
providers:
  host: {VCPU: 8, DISK_GB: 10, traits: [HW_CPU_X86_AVX2], aggregates: [row]}
  left: {parent: host, PGPU: 1}
  right: {parent: host, PGPU: 1}

tests:
- {name: none before 1.10, at: "1.9", GET: "/allocation_candidates?resources=VCPU:1", status: 404}
- name: lists, and only the classes asked for, at first
  at: "1.11"
  GET: $LAST_URL
  response_json_paths:
    $.allocation_requests: [{allocations: [{resource_provider: {uuid: <host>}, resources: {VCPU: 1}}]}]
    $.provider_summaries: &bare {<host>: {resources: &vcpu {VCPU: {capacity: 8, used: 0}}}}
- name: keyed by provider
  at: "1.12"
  GET: $LAST_URL
  response_json_paths: {$.allocation_requests: &keyed [{allocations: {<host>: {resources: {VCPU: 1}}}}]}
- {name: no traits before 1.17, at: "1.16", GET: $LAST_URL, response_json_paths: {$.provider_summaries: *bare}}
- {name: traits, at: "1.17", GET: $LAST_URL, response_json_paths: {"$.provider_summaries['<host>'].traits": [HW_CPU_X86_AVX2]}}
- {name: one class before 1.27, at: "1.26", GET: $LAST_URL, response_json_paths: {"$.provider_summaries['<host>'].resources": *vcpu}}
- {name: every class, at: "1.27", GET: $LAST_URL, response_json_paths: {"$.provider_summaries['<host>'].resources.`len`": 2}}
- {name: one provider before 1.29, at: "1.28", GET: $LAST_URL, response_json_paths: {$.provider_summaries.`len`: 1}}
- {name: the whole tree, at: "1.29", GET: $LAST_URL, response_json_paths: {"$.provider_summaries['<left>'].root_provider_uuid": <host>}}
- {name: no mappings before 1.34, at: "1.33", GET: $LAST_URL, response_json_paths: {$.allocation_requests: *keyed}}
- {name: mappings, at: "1.34", GET: $LAST_URL, response_json_paths: {"$.allocation_requests[0].mappings": {"": [<host>]}}}

- {name: no limit before 1.16, at: "1.15", GET: "/allocation_candidates?resources=PGPU:1&limit=1", status: 400}
- {name: limit, at: "1.16", GET: $LAST_URL, response_json_paths: &one {$.allocation_requests.`len`: 1}}
- {name: no required before 1.17, at: "1.16", GET: "/allocation_candidates?resources=VCPU:1&required=HW_CPU_X86_AVX2", status: 400}
- {name: required, at: "1.17", GET: $LAST_URL, response_json_paths: *one}
- {name: no member_of before 1.21, at: "1.20", GET: "/allocation_candidates?resources=VCPU:1&member_of=<row>", status: 400}
- {name: member_of, at: "1.21", GET: $LAST_URL, response_json_paths: *one}
- {name: nothing is forbidden before 1.22, at: "1.21", GET: "/allocation_candidates?resources=VCPU:1&required=!HW_CPU_X86_AVX2", status: 400}
- {name: a forbidden trait, at: "1.22", GET: $LAST_URL, response_json_paths: &none {$.allocation_requests: []}}
- {name: no groups before 1.25, at: "1.24", GET: "/allocation_candidates?resources1=VCPU:1", status: 400}
- {name: a numbered group, at: "1.25", GET: $LAST_URL, response_json_paths: *one}
- {name: a candidate has one provider of a tree before 1.29, at: "1.28", GET: "/allocation_candidates?resources=VCPU:1,PGPU:1", response_json_paths: *none}
- {name: and then several, at: "1.29", GET: $LAST_URL, response_json_paths: &two {$.allocation_requests.`len`: 2}}
- {name: no in_tree before 1.31, at: "1.30", GET: "/allocation_candidates?resources=VCPU:1&in_tree=<left>", status: 400}
- {name: in_tree, at: "1.31", GET: $LAST_URL, response_json_paths: *one}
- {name: no aggregate is forbidden before 1.32, at: "1.31", GET: "/allocation_candidates?resources=PGPU:1&member_of=!<row>", status: 400}
- {name: a forbidden aggregate, at: "1.32", GET: $LAST_URL, response_json_paths: *none}
- {name: no names before 1.33, at: "1.32", GET: "/allocation_candidates?resources_A=PGPU:1&resources_B=PGPU:1&group_policy=none", status: 400}
- {name: equal allocations are listed once, at: "1.33", GET: $LAST_URL, response_json_paths: *one}
- {name: until mappings tell them apart, at: "1.34", GET: $LAST_URL, response_json_paths: *two}
- {name: no root_required before 1.35, at: "1.34", GET: "/allocation_candidates?resources=PGPU:1&root_required=HW_CPU_X86_AVX2", status: 400}
- {name: root_required, at: "1.35", GET: $LAST_URL, response_json_paths: *two}
- name: no same_subtree before 1.36
  at: "1.35"
  GET: /allocation_candidates?resources1=PGPU:1&required2=HW_CPU_X86_AVX2&same_subtree=1,2&group_policy=none
  status: 400
- {name: same_subtree, at: "1.36", GET: $LAST_URL, response_json_paths: *two}
- name: the last required wins before 1.39
  at: "1.38"
  GET: /allocation_candidates?resources=VCPU:1&required=HW_NUMA_ROOT&required=HW_CPU_X86_AVX2
  response_json_paths: *one
- {name: then each must hold, at: "1.39", GET: $LAST_URL, response_json_paths: *none}
