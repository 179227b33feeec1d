import gpukern as gk


@gk.kernel
def smooth(x, y):
    i = gk.global_id(0)
    y[i] = (x[max(i - 1, 0)] + x[i] + x[min(i + 1, len(x) - 1)]) / 3
