import gpukern as gk


@gk.kernel
def tally(x, counts):
    gk.atomic_add(counts, x[gk.global_id(0)], 1)
