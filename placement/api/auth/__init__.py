"""Authentication and authorization.

- authenticators.py: who the caller is, by each value of [api] auth_strategy.
- keystone.py: the authenticator for Keystone, imported only if it is configured.
- policy.py: whether the caller may use a route, decided by oslo.policy.

Which hosts an agent may write is checked later, inside the transaction: see `Call.write`.
"""
