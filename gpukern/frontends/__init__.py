"""Source languages. Each produces AMD IL."""
