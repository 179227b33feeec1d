// In each round, neighbouring work-items read neighbouring words.
__kernel void total(__global const uint* x, __global uint* out) {
    uint sum = 0;
    for (int n = 0; n < 64; n++)
        sum += x[n * get_global_size(0) + get_global_id(0)];
    atomic_add(out, sum);
}
