__kernel void scale(__global const float* x, __global float* y, float a, int n) {
    int i = get_global_id(0);
    if (i < n)
        y[i] = a * x[i];
}
