// An imagined machine with two cards, for testing Situ's CUDA back end where there is none.
//
// It is stricter than a real one. Queued work runs only when something waits for it, fresh memory
// holds rubbish, freed memory faults, and a pointer or a handle of another context is refused.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#define EXPORT extern "C" __attribute__((visibility("default")))
// Opens each call. Calls take turns, and are counted by name.
#define CALL std::lock_guard<std::mutex> turn(machine.mutex); machine.calls[__func__]++
// Opens a call that needs a current context, and names that `context`.
#define CALL_IN_CONTEXT CALL; REQUIRE(!current.empty(), INVALID_CONTEXT); \
    Context* context = current.back(); REQUIRE(!context->destroyed, INVALID_CONTEXT); \
    if (context->sticky) return context->sticky
#define REQUIRE(condition, code) \
    if (!(condition)) return fprintf(stderr, "stand-in: %s needs %s\n", __func__, #condition), code

enum {
    SUCCESS = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NO_DEVICE = 100, INVALID_IMAGE = 200,
    INVALID_CONTEXT = 201, NO_BINARY_FOR_GPU = 209, INVALID_HANDLE = 400, NOT_FOUND = 500,
    NOT_READY = 600, ILLEGAL_ADDRESS = 700, NOT_SUPPORTED = 801,
};

// The compute capability of each card.
constexpr int CARDS[] = {90, 75};
constexpr size_t CARD_BYTES = size_t(6) << 30;

struct Context {
    int card;
    int sticky = SUCCESS;
    bool destroyed = false;
    size_t used = 0;
};

struct Stream {
    Context* context;
    std::deque<std::function<void()>> work;
    size_t done = 0;

    size_t end() const { return done + work.size(); }

    void run_until(size_t position) {
        while (done < position) {
            if (!context->sticky) work.front()();
            work.pop_front();
            done++;
        }
    }
};

struct Span {
    size_t size;
    Context* owner;
};

// Spans of memory by their first address.
struct Spans : std::map<const char*, Span> {
    // The context whose span holds all these bytes, if any.
    Context* owner(const void* pointer, size_t size) const {
        auto start = static_cast<const char*>(pointer);
        auto next = upper_bound(start);
        if (next == begin()) return nullptr;
        auto& [first, span] = *--next;
        return start + size <= first + span.size ? span.owner : nullptr;
    }
};

struct Machine {
    std::mutex mutex;
    std::map<std::string, size_t> calls;
    std::vector<Context*> contexts;
    std::vector<Stream*> streams;
    Spans memory, pinned;
};

// It is never destroyed, since threads may outlive the exit handlers.
inline Machine& machine = *new Machine;
inline thread_local std::vector<Context*>& current = *new std::vector<Context*>;

// The CUDA version that the machine has, as the driver counts it.
inline int version() {
    const char* setting = getenv("SITU_STANDIN_VERSION");
    return setting ? atoi(setting) : 13000;
}

// What the stand-in NVRTC makes: this, and then a library for the host.
struct Image {
    char magic[8];
    int capability;
    size_t size;
};
