// Copies between global and local memory (OpenCL 1.2, section 6.12.10). The group's work-items
// share the elements out and copy at once; wait_group_events() is then only a barrier.
// A template's prototype is the same for every chip, so counts are `uint`, and not `size_t`.

WIDE(integers, floats, half)
void __group_copy(T* to, const T* from, uint count, uint to_stride, uint from_stride) {
    uint row = get_local_id(2) * get_local_size(1) + get_local_id(1);
    uint items = get_local_size(0) * get_local_size(1) * get_local_size(2);
    for (uint i = row * get_local_size(0) + get_local_id(0); i < count; i += items)
        to[i * to_stride] = from[i * from_stride];
}

WIDE(integers, floats, half)
event_t async_work_group_copy(T* to, const T* from, uint count, event_t event) {
    return __group_copy(to, from, count, 1, 1), event;
}

// The stride is that of the global side.
WIDE(integers, floats, half)
event_t async_work_group_strided_copy(T* to, const T* from, uint count, uint stride, event_t event) {
    return __group_copy(to, from, count, __is_local(to) ? 1 : stride, __is_local(to) ? stride : 1),
           event;
}

// Only a hint, and these chips have no instruction for it.
WIDE(integers, floats, half)
void prefetch(const T* from, uint count) { (void)0; }
