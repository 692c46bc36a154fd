// The driver's devices, contexts, streams, events, kernels and graphs.

#include <chrono>
#include <dlfcn.h>
#include <unistd.h>

#include "machine.h"

using Clock = std::chrono::steady_clock;

struct Event {
    Context* context;
    unsigned flags;
    Stream* stream = nullptr;
    size_t position = 0;
    Clock::time_point time;
};

struct Function {
    Context* context;
    void* library;
};

EXPORT int cuInit(unsigned) {
    const char* visible = getenv("CUDA_VISIBLE_DEVICES");
    return visible && !*visible ? NO_DEVICE : SUCCESS;
}

EXPORT int cuDriverGetVersion(int* out) { return *out = version(), SUCCESS; }
EXPORT int cuDeviceGetCount(int* out) { return *out = 2, SUCCESS; }
EXPORT int cuDeviceGet(int* out, int ordinal) { return *out = ordinal, SUCCESS; }
EXPORT int cuDeviceTotalMem_v2(size_t* out, int) { return *out = CARD_BYTES, SUCCESS; }

EXPORT int cuDeviceGetName(char* out, int size, int card) {
    return snprintf(out, size, "Stand-in %d", card), SUCCESS;
}

EXPORT int cuDeviceGetAttribute(int* out, int attribute, int card) {
    enum { INTEGRATED = 18, MAJOR = 75, MINOR = 76 };
    REQUIRE(attribute == INTEGRATED || attribute == MAJOR || attribute == MINOR, INVALID_VALUE);
    *out = attribute == MAJOR ? CARDS[card] / 10 : attribute == MINOR ? CARDS[card] % 10 : 0;
    return SUCCESS;
}

EXPORT int cuGetErrorString(int code, const char** out) {
    *out = code == ILLEGAL_ADDRESS ? "an illegal address" : "refused by the stand-in";
    return SUCCESS;
}

// NVIDIA's own NVRTC asks any driver that it finds for this.
EXPORT int cuGetExportTable(void** out, const void*) { return *out = nullptr, NOT_SUPPORTED; }

EXPORT int cuCtxCreate_v2(Context** out, unsigned, int card) {
    CALL;
    // As NVIDIA documents, a sticky error lasts as long as the process does.
    for (Context* other : machine.contexts)
        if (other->card == card && other->sticky) return other->sticky;
    machine.contexts.push_back(*out = new Context{card});
    current.push_back(*out);
    return SUCCESS;
}

EXPORT int cuCtxPushCurrent_v2(Context* context) {
    CALL;
    REQUIRE(!context->destroyed, INVALID_CONTEXT);
    return current.push_back(context), SUCCESS;
}

EXPORT int cuCtxPopCurrent_v2(Context** out) {
    REQUIRE(!current.empty(), INVALID_CONTEXT);
    return *out = current.back(), current.pop_back(), SUCCESS;
}

EXPORT int cuCtxSynchronize() {
    CALL_IN_CONTEXT;
    for (Stream* stream : machine.streams)
        if (stream->context == context) stream->run_until(stream->end());
    return context->sticky;
}

EXPORT int cuCtxEnablePeerAccess(Context*, unsigned) { return NOT_SUPPORTED; }

EXPORT int cuStreamCreate(Stream** out, unsigned) {
    CALL_IN_CONTEXT;
    return machine.streams.push_back(*out = new Stream{context}), SUCCESS;
}

EXPORT int cuStreamWaitEvent(Stream* stream, Event* event, unsigned) {
    CALL_IN_CONTEXT;
    REQUIRE(stream->context == context && event->stream && !event->context->destroyed, INVALID_HANDLE);
    stream->work.push_back([other = event->stream, at = event->position] { other->run_until(at); });
    return SUCCESS;
}

EXPORT int cuEventCreate(Event** out, unsigned flags) {
    CALL_IN_CONTEXT;
    return *out = new Event{context, flags}, SUCCESS;
}

EXPORT int cuEventRecord(Event* event, Stream* stream) {
    CALL_IN_CONTEXT;
    REQUIRE(event->context == context && stream->context == context, INVALID_HANDLE);
    stream->work.push_back([event] { event->time = Clock::now(); });
    event->stream = stream;
    event->position = stream->end();
    return SUCCESS;
}

static bool is_reached(const Event* event) { return event->stream->done >= event->position; }

EXPORT int cuEventQuery(Event* event) {
    CALL_IN_CONTEXT;
    REQUIRE(event->context == context && event->stream, INVALID_HANDLE);
    return is_reached(event) ? SUCCESS : NOT_READY;
}

EXPORT int cuEventSynchronize(Event* event) {
    CALL_IN_CONTEXT;
    REQUIRE(event->context == context && event->stream, INVALID_HANDLE);
    event->stream->run_until(event->position);
    return context->sticky;
}

EXPORT int cuEventElapsedTime(float* milliseconds, Event* start, Event* end) {
    CALL_IN_CONTEXT;
    enum { DISABLE_TIMING = 2 };
    REQUIRE(start->stream && end->stream && !((start->flags | end->flags) & DISABLE_TIMING), INVALID_HANDLE);
    REQUIRE(is_reached(start) && is_reached(end), NOT_READY);
    *milliseconds = std::chrono::duration<float, std::milli>(end->time - start->time).count();
    return SUCCESS;
}

EXPORT int cuModuleLoadData(Function** out, const Image* image) {
    CALL_IN_CONTEXT;
    REQUIRE(!memcmp(image->magic, "STAND-IN", 8), INVALID_IMAGE);
    REQUIRE(image->capability == CARDS[context->card], NO_BINARY_FOR_GPU);
    // The loader knows a library by its name, so no name may be used twice.
    std::string path = FOLDER "/loading-" + std::to_string(getpid()) + "-" + std::to_string(machine.calls[__func__]);
    FILE* file = fopen(path.c_str(), "wb");
    REQUIRE(file && fwrite(image + 1, image->size, 1, file) && !fclose(file), INVALID_IMAGE);
    *out = new Function{context, dlopen(path.c_str(), RTLD_NOW)};
    unlink(path.c_str());
    REQUIRE((*out)->library, INVALID_IMAGE);
    return SUCCESS;
}

EXPORT int cuModuleGetFunction(Function** out, Function* module, const char* name) {
    CALL_IN_CONTEXT;
    REQUIRE(!strcmp(name, "situ_main"), NOT_FOUND);
    return *out = module, SUCCESS;
}

// As CUDA_KERNEL_NODE_PARAMS starts.
struct KernelNode {
    Function* function;
    unsigned grid[3], block[3], shared_bytes;
    void** arguments;
};

// Checks a launch and copies its arguments. `work` runs it.
static int bind_arguments(Context* context, KernelNode it, std::function<void()>& work) {
    auto [x, y, z] = it.grid;
    auto [width, height, depth] = it.block;
    REQUIRE(it.function->context == context, INVALID_HANDLE);
    REQUIRE(x && y && z && x < 1u << 31 && y <= 65535 && z <= 65535, INVALID_VALUE);
    REQUIRE(width && height && depth && depth <= 64 && width * height * depth <= 1024, INVALID_VALUE);
    auto describe = (unsigned (*)(unsigned*, unsigned char*))dlsym(it.function->library, "situ_parameters");
    auto launch = (void (*)(unsigned*, unsigned*, void**))dlsym(it.function->library, "situ_launch");

    unsigned sizes[256];
    unsigned char is_pointer[256];
    std::vector<std::string> values(describe(sizes, is_pointer));
    for (size_t i = 0; i < values.size(); i++) {
        values[i].assign(static_cast<char*>(it.arguments[i]), sizes[i]);
        if (!is_pointer[i]) continue;
        REQUIRE(machine.memory.owner(*static_cast<void**>(it.arguments[i]), 1) == context, INVALID_VALUE);
    }
    work = [=]() mutable {
        void* pointers[256];
        for (size_t i = 0; i < values.size(); i++) pointers[i] = values[i].data();
        launch(it.grid, it.block, pointers);
    };
    return SUCCESS;
}

EXPORT int cuLaunchKernel(Function* function, unsigned x, unsigned y, unsigned z, unsigned width,
                          unsigned height, unsigned depth, unsigned, Stream* stream, void** arguments, void**) {
    CALL_IN_CONTEXT;
    REQUIRE(stream->context == context, INVALID_HANDLE);
    std::function<void()> work;
    if (int status = bind_arguments(context, {function, {x, y, z}, {width, height, depth}, 0, arguments}, work)) return status;
    return stream->work.push_back(work), SUCCESS;
}

// A graph must be a chain. A node's handle is its number, from 1.
using Graph = std::vector<std::function<void()>>;

EXPORT int cuGraphCreate(Graph** out, unsigned) { return *out = new Graph, SUCCESS; }
EXPORT int cuGraphDestroy(Graph* graph) { return delete graph, SUCCESS; }
EXPORT int cuGraphExecDestroy(Graph* graph) { return delete graph, SUCCESS; }

EXPORT int cuGraphAddKernelNode_v2(size_t* out, Graph* graph, const size_t* after, size_t count, const KernelNode* launch) {
    CALL_IN_CONTEXT;
    REQUIRE(graph->empty() ? count == 0 : count == 1 && *after == graph->size(), INVALID_VALUE);
    *out = graph->size() + 1;
    return bind_arguments(context, *launch, graph->emplace_back());
}

EXPORT int cuGraphInstantiateWithFlags(Graph** out, Graph* graph, unsigned long long) {
    CALL_IN_CONTEXT;
    return *out = new Graph(*graph), SUCCESS;
}

EXPORT int cuGraphExecKernelNodeSetParams_v2(Graph* graph, size_t node, const KernelNode* launch) {
    CALL_IN_CONTEXT;
    REQUIRE(node >= 1 && node <= graph->size(), INVALID_VALUE);
    return bind_arguments(context, *launch, (*graph)[node - 1]);
}

EXPORT int cuGraphLaunch(Graph* graph, Stream* stream) {
    CALL_IN_CONTEXT;
    REQUIRE(stream->context == context, INVALID_HANDLE);
    return stream->work.insert(stream->work.end(), graph->begin(), graph->end()), SUCCESS;
}

// For tests: how often the function of this name has been called.
EXPORT size_t standin_calls(const char* name) {
    CALL;
    return machine.calls[name];
}

// For tests: the work that `card` is given next meets a sticky error.
EXPORT void standin_fault(int card) {
    CALL;
    for (Stream* stream : machine.streams)
        if (stream->context->card == card && !stream->context->destroyed)
            stream->work.push_back([stream] { stream->context->sticky = ILLEGAL_ADDRESS; });
}
