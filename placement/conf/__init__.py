"""Reading placement.conf."""
