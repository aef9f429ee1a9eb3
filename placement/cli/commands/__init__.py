"""The operators' commands, by subject. Each serves `placement` and `openstack placement`."""
