// Ends a pass by passing on its serial number, which an aborted pass never does.

@group(0) @binding(0) var<uniform> serial: u32;
@group(0) @binding(1) var<storage, read_write> status: u32;

@compute @workgroup_size(1)
fn main() {
    status = serial;
}
