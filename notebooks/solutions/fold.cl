// The work-items that still add are always the first ones, so whole waves can skip the work.
__kernel void fold(__global const uint* x, __global uint* sums) {
    __local uint part[256];
    uint me = get_local_id(0);
    part[me] = x[get_global_id(0)];
    for (uint step = 128; step > 0; step /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (me < step)
            part[me] += part[me + step];
    }
    if (me == 0)
        sums[get_group_id(0)] = part[0];
}
