// Escape times: neighbouring work-items leave the loop at different times.
// Without contraction every device rounds alike, so the counts can be compared exactly.
#pragma OPENCL FP_CONTRACT OFF

__kernel void mandelbrot(__global int* counts, float left, float top, float step_x, float step_y,
                         int limit) {
    int column = get_global_id(0), row = get_global_id(1);
    float cx = left + column * step_x;
    float cy = top + row * step_y;

    float x = 0.0f, y = 0.0f;
    int count = 0;
    while (count < limit && x * x + y * y <= 4.0f) {
        float next_x = x * x - y * y + cx;
        y = 2.0f * x * y + cy;
        x = next_x;
        count++;
    }
    counts[row * get_global_size(0) + column] = count;
}
