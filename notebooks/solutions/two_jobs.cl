// The first half of the work-items takes the even elements, so no wave does both jobs.
__kernel void two_jobs(__global const uint* x, __global uint* y) {
    uint id = get_global_id(0), middle = get_global_size(0) / 2;
    uint i = id < middle ? 2 * id : 2 * (id - middle) + 1;
    uint v = x[i];
    if (i % 2 == 0)
        for (int n = 0; n < 50; n++) v ^= (v >> 3) + 1;
    else
        for (int n = 0; n < 50; n++) v += (v << 2) ^ 9;
    y[i] = v;
}
