"""GCN 1.0 machine code."""
