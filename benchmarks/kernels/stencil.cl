// One step of heat diffusion on a grid whose border stays as it is.
__kernel void stencil(__global const float* restrict before, __global float* restrict after,
                      int width, int height, float rate) {
    int x = get_global_id(0), y = get_global_id(1);
    int at = y * width + x;
    float value = before[at];
    if (x > 0 && x < width - 1 && y > 0 && y < height - 1) {
        float around = before[at - 1] + before[at + 1] + before[at - width] + before[at + width];
        value += rate * (around - 4.0f * value);
    }
    after[at] = value;
}
