"""Tiles. `layout` says which lane holds what, `memory` loads and stores, `products` multiplies."""
