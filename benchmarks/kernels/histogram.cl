// Counts bytes: first in each work-group's local memory, then into the global bins.
#define BINS 256

__kernel __attribute__((reqd_work_group_size(BINS, 1, 1)))
void histogram(__global const uchar* restrict data, __global uint* restrict bins, uint count) {
    __local uint own[BINS];
    uint id = get_local_id(0);
    own[id] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint i = get_global_id(0); i < count; i += get_global_size(0))
        atomic_inc(&own[data[i]]);
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_add(&bins[id], own[id]);
}
