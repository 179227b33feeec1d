__kernel void reverse(__global const uint* x, __global uint* y) {
    __local uint shared[64];
    shared[get_local_id(0)] = x[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    y[get_global_id(0)] = shared[63 - get_local_id(0)];
}
