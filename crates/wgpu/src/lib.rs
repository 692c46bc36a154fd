//! Internal to Situ: the Vulkan, Metal, DX12 and WebGPU back end.
