// NVRTC. It hands the source, unchanged, to the host's compiler through the shim.

#include <atomic>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "machine.h"

enum { INVALID_OPTION = 5, COMPILATION = 6 };

struct Program {
    std::string source, image;
};

// The bytes of a file, if there is one.
static std::string contents(const std::string& path) {
    std::string bytes;
    FILE* file = fopen(path.c_str(), "rb");
    if (!file) return bytes;
    char piece[1 << 14];
    while (size_t size = fread(piece, 1, sizeof piece, file)) bytes.append(piece, size);
    return fclose(file), bytes;
}

// Libraries are kept, since both cards and many processes ask for the same ones.
static std::string library_of(const std::string& source) {
    static std::atomic<int> drafts;
    std::string path = FOLDER "/kernel-" + std::to_string(std::hash<std::string>()(source));
    if (!access(path.c_str(), R_OK)) return contents(path);

    std::string draft = path + "-" + std::to_string(getpid()) + "-" + std::to_string(drafts++), text = draft + ".cu";
    FILE* file = fopen(text.c_str(), "wb");
    if (!file || !fwrite(source.data(), source.size(), 1, file) || fclose(file)) return "";
    const char* words[] = {"sh", SHIM "/compile.sh", text.c_str(), draft.c_str(), FOLDER, nullptr};
    pid_t child;
    int status = -1;
    if (!posix_spawnp(&child, "sh", nullptr, nullptr, const_cast<char**>(words), environ)) waitpid(child, &status, 0);
    if (!status) unlink(text.c_str()), rename(draft.c_str(), path.c_str());
    return contents(path);
}

EXPORT int nvrtcVersion(int* major, int* minor) {
    return *major = version() / 1000, *minor = version() % 1000 / 10, SUCCESS;
}

EXPORT int nvrtcGetNumSupportedArchs(int* out) { return *out = 3, SUCCESS; }
EXPORT int nvrtcGetSupportedArchs(int* out) { return out[0] = 75, out[1] = 80, out[2] = 90, SUCCESS; }

EXPORT int nvrtcCreateProgram(Program** out, const char* source, const char*, int, const char**, const char**) {
    return *out = new Program{source}, SUCCESS;
}

EXPORT int nvrtcDestroyProgram(Program** program) { return delete *program, SUCCESS; }

EXPORT int nvrtcCompileProgram(Program* program, int count, const char** options) {
    { CALL; }
    Image image = {};
    memcpy(image.magic, "STAND-IN", 8);
    for (int i = 0; i < count; i++) sscanf(options[i], "--gpu-architecture=sm_%d", &image.capability);
    REQUIRE(image.capability, INVALID_OPTION);
    std::string library = library_of(program->source);
    image.size = library.size();
    REQUIRE(image.size, COMPILATION);
    return program->image = std::string(reinterpret_cast<char*>(&image), sizeof image) + library, SUCCESS;
}

EXPORT int nvrtcGetCUBINSize(Program* program, size_t* out) { return *out = program->image.size(), SUCCESS; }
EXPORT int nvrtcGetCUBIN(Program* program, char* out) { return program->image.copy(out, -1), SUCCESS; }

// The compiler's messages go to standard error, and there is no PTX.
EXPORT int nvrtcGetProgramLogSize(Program*, size_t* out) { return *out = 1, SUCCESS; }
EXPORT int nvrtcGetProgramLog(Program*, char* out) { return *out = 0, SUCCESS; }
EXPORT int nvrtcGetPTXSize(Program*, size_t*) { return COMPILATION; }
EXPORT int nvrtcGetPTX(Program*, char*) { return COMPILATION; }
