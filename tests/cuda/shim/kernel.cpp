// The exports of a kernel's library. cuda.h and the translated source come before this file.

#define EXPORT extern "C" __attribute__((visibility("default")))

namespace shim {

template <class T> constexpr bool IS_POINTER = false;
template <class T> constexpr bool IS_POINTER<T*> = true;

// The caller need not have aligned it.
template <class T> T take(void**& parameters) {
    T value;
    memcpy(&value, *parameters++, sizeof value);
    return value;
}

// Braces, unlike a call's parentheses, evaluate their contents in order.
struct Call {
    template <class... T> Call(void (*kernel)(T...), const T&... values) { kernel(values...); }
};

template <class... T> void call(void (*kernel)(T...), void** parameters) { Call{kernel, take<T>(parameters)...}; }

template <class... T> unsigned describe(void (*)(T...), unsigned* sizes, unsigned char* is_pointer) {
    ((*sizes++ = sizeof(T), *is_pointer++ = IS_POINTER<T>), ...);
    return sizeof...(T);
}

}  // namespace shim

// Runs a grid to its end. `parameters` point to the values, as they do for cuLaunchKernel.
EXPORT void situ_launch(const unsigned grid[3], const unsigned block[3], void** parameters) {
    run_grid(grid, block, [](void** parameters) { shim::call(wgsl::situ_main, parameters); }, parameters);
}

// Gives the size of each parameter and whether it is a pointer, and returns how many there are.
EXPORT unsigned situ_parameters(unsigned sizes[], unsigned char is_pointer[]) {
    return shim::describe(wgsl::situ_main, sizes, is_pointer);
}
