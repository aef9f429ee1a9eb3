"""Making the fleet agree with a description of its pools and providers.

No rule is repeated here: each part is written by the function that its own route calls.
Read in this order:

- `transaction`: the whole operation.
- `pool_changes`: the pools, which are written first.
- `present`: what the described providers have now.
- `reported`: which parts are left to a host's agent.
- `differences`: which of their parts must change.
- `writer`: writing one part of one provider.
- `new_trees`: the bulk path for hosts that do not exist yet.
"""
