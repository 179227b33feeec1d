"""The IPython layer."""
