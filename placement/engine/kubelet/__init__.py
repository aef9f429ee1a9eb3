"""A model of the kubelet's resource managers: whether it admits a pod, and what it gives it.

It predicts another program's choice, so it is greedy and never backtracks. NUMA nodes are numbered
from 0 here, in the kernel's order. Read it in this order:

1. `votes`: what the managers have in common.
2. `admission`: the topology manager, which lets them vote and then allocate.
3. `cpus`, `memory` and `devices`: the three managers.
4. `plans`: makes a kubelet of a host's records, and plans of what it gives.
"""
