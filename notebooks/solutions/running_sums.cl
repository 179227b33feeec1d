// Each round reads and then writes the same array, so it takes two barriers.
__kernel void running_sums(__global const uint* x, __global uint* y) {
    __local uint sums[256];
    int me = get_local_id(0);
    sums[me] = x[get_global_id(0)];
    for (int step = 1; step < 256; step *= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);  // All have written.
        uint before = me >= step ? sums[me - step] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);  // All have read.
        sums[me] += before;
    }
    y[get_global_id(0)] = sums[me];
}
