__kernel void mirror(__global const float* picture, __global float* out) {
    int x = get_global_id(0), y = get_global_id(1), width = get_global_size(0);
    out[y * width + x] = picture[y * width + (width - 1 - x)];
}
