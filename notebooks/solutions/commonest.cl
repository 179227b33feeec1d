// The values are under 8, and eight counters fit into registers.
__kernel void commonest(__global const uint* x, __global uint* out) {
    int i = get_global_id(0), n = get_global_size(0);
    uint counts[8] = {0}, most = 0;
    for (int row = 0; row < 40; row++)
        most = max(most, ++counts[x[row * n + i]]);
    out[i] = most;
}
