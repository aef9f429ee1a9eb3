"""What the tests share. The fixtures over it are in conftest.py."""
