providers:
  plain: {VCPU: 8}
  blank: {parent: plain, FPGA_CONTEXT: 1}
  able: {VCPU: 2}
  slot: {parent: able, traits: [CUSTOM_FUNCTION_SSL], FPGA_CONTEXT: 1}

tests:
- name: a query that fits
  GET: /allocation_candidates/explain?resources=VCPU:4
  response_json_paths:
    $:
      fits: true
      ever_fits: true
      blocked_by: null
      near_misses: []
      steps:
      - {constraint: any host, hosts_left: 2}
      - {constraint: 4 VCPU free in all, hosts_left: 1}
      - {constraint: one provider with room for 4 VCPU, hosts_left: 1}
      - {constraint: all of it at once, hosts_left: 1}

- name: the closest host comes first
  GET: /allocation_candidates/explain?resources=VCPU:9
  response_json_paths:
    $.ever_fits: false
    $.near_misses: [plain has 8 VCPU free; 9 wanted, able has 2 VCPU free; 9 wanted]

- name: only the search can tell that groups do not fit together
  GET: /allocation_candidates/explain?resources1=VCPU:1&resources2=VCPU:1&group_policy=isolate
  response_json_paths:
    $.blocked_by: all of it at once, with a provider of its own for each suffixed group

- name: a preferred trait orders the candidates
  GET: /allocation_candidates?resources_f=FPGA_CONTEXT:1&preferred_f=CUSTOM_FUNCTION_SSL
  response_json_paths:
    $.allocation_requests[*].mappings._f: [[<slot>], [<blank>]]

- name: without a suffix too
  GET: /allocation_candidates?resources=FPGA_CONTEXT:1&preferred=CUSTOM_FUNCTION_SSL&limit=1
  response_json_paths:
    $.allocation_requests[0].mappings: {"": [<slot>]}
    $.provider_summaries.`len`: 2

- name: a preferred trait that is also forbidden is not met
  GET: /allocation_candidates?resources1=FPGA_CONTEXT:1&preferred1=CUSTOM_FUNCTION_SSL&required1=!CUSTOM_FUNCTION_SSL
  response_json_paths:
    $.allocation_requests[*].mappings: {"1": [<blank>]}

- name: a preference blocks nothing
  GET: /allocation_candidates/explain?resources=VCPU:4&preferred=CUSTOM_FUNCTION_SSL
  response_json_paths:
    $.fits: true

- name: an unknown preferred trait
  GET: /allocation_candidates?resources=VCPU:1&preferred=CUSTOM_NONE
  status: 400
  response_strings: [CUSTOM_NONE]

- name: a preference of a group that is not there
  GET: /allocation_candidates?resources=VCPU:1&preferred1=CUSTOM_FUNCTION_SSL
  status: 400

- name: too many preferences
  GET: /allocation_candidates?resources=VCPU:1&preferred=HW_CPU_X86_AVX,HW_CPU_X86_AVX2,HW_CPU_X86_SSE,HW_CPU_X86_SSE2,HW_CPU_X86_SSE3,HW_CPU_X86_SSE41,HW_CPU_X86_SSE42,HW_CPU_X86_MMX,HW_CPU_X86_BMI
  status: 400
  response_strings: [max_preferred]

- name: explaining an unknown class
  GET: /allocation_candidates/explain?resources=CUSTOM_NONE:1
  status: 400
  response_strings: [CUSTOM_NONE]

- name: explaining an unknown trait
  GET: /allocation_candidates/explain?resources=VCPU:1&required=CUSTOM_NONE
  status: 400
  response_strings: [CUSTOM_NONE]

- name: explaining nothing
  GET: /allocation_candidates/explain
  status: 400
  response_json_paths:
    $.errors[0].code: placement.query.missing_value
