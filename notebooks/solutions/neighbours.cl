// Each group has an LDS of its own, so the local id is index enough.
__kernel void neighbours(__global const uint* x, __global uint* y) {
    __local uint shared[256];
    uint me = get_local_id(0);
    shared[me] = x[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    y[get_global_id(0)] = shared[me] + shared[(me + 1) % 256];
}
