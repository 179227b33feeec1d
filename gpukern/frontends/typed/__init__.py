"""The typed tree that every source language builds, and that `lowering` turns into IL."""
