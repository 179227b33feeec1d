"""A GPU kernel workbench in Jupyter that needs no GPU."""
