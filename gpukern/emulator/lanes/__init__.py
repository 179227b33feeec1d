"""The lane IR: what every family of chips is lifted to, and all that an engine knows."""
