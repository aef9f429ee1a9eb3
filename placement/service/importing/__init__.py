"""Copying an OpenStack Placement database into ours."""
