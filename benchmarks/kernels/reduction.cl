// Each work-group adds up its values, halving the work in local memory at every step.
#define GROUP 256

__kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void reduction(__global const float* restrict values, __global float* restrict sums) {
    __local float partial[GROUP];
    uint id = get_local_id(0);
    partial[id] = values[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint stride = GROUP / 2; stride > 0; stride /= 2) {
        if (id < stride)
            partial[id] += partial[id + stride];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (id == 0)
        sums[get_group_id(0)] = partial[0];
}
