// The driver's memory and copies.

#include <sys/mman.h>

#include "machine.h"

constexpr size_t PAGE = 64 << 10;

// The pages of an allocation. It ends where they do, and a page that faults follows.
static size_t mapped(size_t size) { return (size + PAGE - 1) / PAGE * PAGE; }

EXPORT int cuMemAlloc_v2(char** out, size_t size) {
    CALL_IN_CONTEXT;
    REQUIRE(size && size % 16 == 0, INVALID_VALUE);
    if (size > CARD_BYTES - context->used) return OUT_OF_MEMORY;
    void* pages = mmap(nullptr, mapped(size) + PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages == MAP_FAILED || mprotect(pages, mapped(size), PROT_READ | PROT_WRITE)) return OUT_OF_MEMORY;
    *out = static_cast<char*>(pages) + mapped(size) - size;
    // A huge one stays untouched, and so takes none of the host's memory.
    if (size <= 64 << 20) memset(*out, 0xfb, size);
    context->used += size;
    machine.memory[*out] = {size, context};
    return SUCCESS;
}

// The addresses stay taken, so that any later use of them faults.
static void release(const char* start, Span span) {
    void* pages = const_cast<char*>(start) + span.size - mapped(span.size);
    mmap(pages, mapped(span.size), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0);
    span.owner->used -= span.size;
}

EXPORT int cuMemFree_v2(char* start) {
    CALL_IN_CONTEXT;
    REQUIRE(machine.memory.count(start) && machine.memory[start].owner == context, INVALID_VALUE);
    release(start, machine.memory[start]);
    return machine.memory.erase(start), SUCCESS;
}

EXPORT int cuCtxDestroy_v2(Context* context) {
    CALL;
    REQUIRE(!context->destroyed, INVALID_CONTEXT);
    for (Stream* stream : machine.streams) stream->run_until(stream->end());
    context->destroyed = true;
    for (Spans* spans : {&machine.memory, &machine.pinned})
        for (auto at = spans->begin(); at != spans->end();) {
            if (at->second.owner == context && spans == &machine.memory) release(at->first, at->second);
            at = at->second.owner == context ? spans->erase(at) : std::next(at);
        }
    return SUCCESS;
}

EXPORT int cuMemHostRegister_v2(char* start, size_t size, unsigned) {
    CALL_IN_CONTEXT;
    if (getenv("SITU_STANDIN_NO_PINNING")) return NOT_SUPPORTED;
    REQUIRE(!machine.pinned.owner(start, 1), INVALID_VALUE);
    return machine.pinned[start] = {size, context}, SUCCESS;
}

EXPORT int cuMemHostUnregister(char* start) {
    CALL_IN_CONTEXT;
    REQUIRE(machine.pinned.erase(start), INVALID_VALUE);
    return SUCCESS;
}

// Pinned memory is read when the stream gets there, and pageable memory at the call.
EXPORT int cuMemcpyHtoDAsync_v2(char* target, const char* source, size_t size, Stream* stream) {
    CALL_IN_CONTEXT;
    REQUIRE(stream->context == context && machine.memory.owner(target, size) == context, INVALID_VALUE);
    if (machine.pinned.owner(source, size)) {
        stream->work.push_back([=] { memcpy(target, source, size); });
        return SUCCESS;
    }
    machine.calls["pageable copy"]++;
    stream->work.push_back([=, bytes = std::string(source, size)] { memcpy(target, bytes.data(), size); });
    return SUCCESS;
}

// A copy to pageable memory waits for its stream.
EXPORT int cuMemcpyDtoHAsync_v2(char* target, const char* source, size_t size, Stream* stream) {
    CALL_IN_CONTEXT;
    REQUIRE(stream->context == context && machine.memory.owner(source, size) == context, INVALID_VALUE);
    stream->work.push_back([=] { memcpy(target, source, size); });
    if (machine.pinned.owner(target, size)) return SUCCESS;
    machine.calls["pageable copy"]++;
    stream->run_until(stream->end());
    return context->sticky;
}

EXPORT int cuMemcpyPeerAsync(char* target, Context* to, const char* source, Context* from, size_t size, Stream* stream) {
    CALL_IN_CONTEXT;
    REQUIRE(stream->context == context, INVALID_HANDLE);
    REQUIRE(machine.memory.owner(target, size) == to && machine.memory.owner(source, size) == from, INVALID_VALUE);
    return stream->work.push_back([=] { memcpy(target, source, size); }), SUCCESS;
}

EXPORT int cuMemsetD32Async(unsigned* target, unsigned value, size_t count, Stream* stream) {
    CALL_IN_CONTEXT;
    REQUIRE(stream->context == context && machine.memory.owner(target, 4 * count) == context, INVALID_VALUE);
    return stream->work.push_back([=] { std::fill_n(target, count, value); }), SUCCESS;
}
