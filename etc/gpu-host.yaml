# A host with PCIe switches to try things on: `placement apply etc/gpu-host.yaml`.
# See docs/inside-a-host.md. On real hardware the agent reports such a tree, named by PCI addresses.

trees:
  # Three switches, each with two GPUs and a network card.
  - name: trainer
    inventories:
      PCPU: 48
    children:
      - name: switch-a
        children:
          - {name: gpu-a0, inventories: {PGPU: 1}}
          - {name: gpu-a1, inventories: {PGPU: 1}}
          - {name: nic-a, inventories: {SRIOV_NET_VF: 4}}
      - name: switch-b
        children:
          - {name: gpu-b0, inventories: {PGPU: 1}}
          - {name: gpu-b1, inventories: {PGPU: 1}}
          - {name: nic-b, inventories: {SRIOV_NET_VF: 4}}
      - name: switch-c
        children:
          - {name: gpu-c0, inventories: {PGPU: 1}}
          - {name: gpu-c1, inventories: {PGPU: 1}}
          - {name: nic-c, inventories: {SRIOV_NET_VF: 4}}
