"""The GCN back end."""
