import type { Device, DType } from "situ/full";

const DTYPES: DType[] = ["bool", "u8", "i8", "i32", "u32", "i64", "f16", "bf16", "f32", "f64"];

function formatBytes(bytes: number): string {
  const power = Math.min(3, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

export function adapterFacts(device: Device): Record<string, string> {
  const { adapter, type } = device.info;
  const kinds: Record<string, string> = { cpu: "The CPU", software: "A GPU imitated on the CPU" };
  const features = [...(device.webgpu?.features ?? [])].sort().join(", ");
  return {
    Name: adapter,
    Kind: kinds[type] ?? "A GPU",
    Dtypes: DTYPES.filter((dtype) => device.supports(dtype)).join(" "),
    ...(features && { "Features in use": features }),
  };
}

export function limitFacts(device: Device): Record<string, string> {
  const limits = device.webgpu?.limits;
  return {
    "Largest tensor": formatBytes(device.info.maxBufferBytes),
    ...(limits && {
      "Largest binding": formatBytes(limits.maxStorageBufferBindingSize),
      "Storage buffers in a shader": String(limits.maxStorageBuffersPerShaderStage),
      "Threads in a workgroup": String(limits.maxComputeInvocationsPerWorkgroup),
      "Memory in a workgroup": formatBytes(limits.maxComputeWorkgroupStorageSize),
      "Workgroups along an axis": String(limits.maxComputeWorkgroupsPerDimension),
    }),
  };
}
