// Derives from a kernel's type a description of its parameters and a uniform way to call it.
#pragma once
#include "scheduler.h"

namespace emu {

template <class T>
constexpr char kind() {
    if constexpr (__is_class(T)) return 's';
    else if constexpr (__is_same(T, bool)) return 'b';
    else if constexpr (__is_same(T, float) || __is_same(T, double)) return 'f';
    else return T(-1) < T(0) ? 'i' : 'u';
}

template <class T>
constexpr Parameter pointer_to(const volatile T*) {
    return {kind<T>(), true, sizeof(T), alignof(T)};
}
constexpr Parameter pointer_to(const volatile void*) { return {'v', true, 1, 1}; }

template <class T>
constexpr Parameter parameter = {kind<T>(), false, sizeof(T), alignof(T)};
template <class T>
constexpr Parameter parameter<T*> = pointer_to((T*)nullptr);

template <auto function>
struct Entry;

template <class... Ts, void (*function)(Ts...)>
struct Entry<function> {
    static constexpr Parameter parameters[sizeof...(Ts) + 1] = {parameter<Ts>...};

    template <int... i>
    static void call(void** arguments) { function(*(Ts*)arguments[i]...); }

    // Takes the arguments of __launch_bounds__.
    static constexpr Kernel describe(int max_threads = 1024, int = 0) {
        constexpr int n = sizeof...(Ts);
        return {call<__integer_pack(n)...>, parameters, n, max_threads};
    }
};

}  // namespace emu

// The loader allocates a module's thread_local memory at first use; it must exist to be poisoned.
static thread_local volatile char emu_shared_anchor;
extern "C" void emu_allocate_shared() { emu_shared_anchor = 0; }
