// The remainder by a power of two is the bits below it.
__kernel void wrap(__global uint* x, uint size) {
    x[get_global_id(0)] &= size - 1;
}
