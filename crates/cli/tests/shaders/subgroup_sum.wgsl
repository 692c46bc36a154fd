// The sum of each workgroup's numbers, with one atomic for each subgroup.

enable subgroups;

@group(0) @binding(0) var<storage, read> values: array<i32>;
@group(0) @binding(1) var<storage, read_write> totals: array<atomic<i32>>;

@compute @workgroup_size(128)
fn reduce(
    @builtin(global_invocation_id) id: vec3u,
    @builtin(workgroup_id) group: vec3u,
    @builtin(subgroup_size) lanes: u32,
) {
    var sum = select(0, values[id.x], id.x < arrayLength(&values));
    sum += subgroupShuffleXor(sum, 1);
    for (var mask = 2u; mask < lanes; mask *= 2u) {
        sum += subgroupShuffleXor(sum, mask);
    }
    let total = subgroupBroadcast(sum, 0);
    if subgroupElect() {
        atomicAdd(&totals[group.x], total);
    }
}
