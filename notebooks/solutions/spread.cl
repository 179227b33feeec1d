// Two running sums replace the 96 values.
__kernel void spread(__global const float* x, __global float* out) {
    int i = get_global_id(0), n = get_global_size(0);
    float sum = 0, squares = 0;
    for (int row = 0; row < 96; row++) {
        float v = x[row * n + i];
        sum += v;
        squares += v * v;
    }
    float mean = sum / 96;
    out[i] = squares / 96 - mean * mean;
}
