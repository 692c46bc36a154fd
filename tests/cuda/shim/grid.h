// What the scheduler in grid.cpp gives a kernel. It needs no other header.
#pragma once

struct Dim3 { unsigned x, y, z; };
extern Dim3 threadIdx, blockIdx, blockDim, gridDim;

// Calls `thread(parameters)` for every thread of a grid, one block at a time.
void run_grid(const unsigned grid[3], const unsigned block[3], void (*thread)(void**), void** parameters);

// Waits for every thread of the block that has not ended.
void meet_block();

// The values that the lanes of a warp brought to a meeting.
struct Meeting {
    unsigned lanes;
    const unsigned long long* values;
};

// Waits for those of `lanes` that have not ended.
Meeting meet_lanes(unsigned lanes, unsigned long long value);

// The lanes of this warp that stop at `line` once no other can go on. Earlier lines go first.
unsigned lanes_at(unsigned line);

unsigned lane_of_thread();

float half_to_float(unsigned short bits);
unsigned short float_to_half(float value);
