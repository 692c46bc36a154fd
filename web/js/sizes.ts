/** The bytes of each element type that Situ has. Safetensors writes the names in capitals. */
export const SIZES = new Map(
  Object.entries({
    bool: 1,
    u8: 1,
    i8: 1,
    i32: 4,
    u32: 4,
    i64: 8,
    f16: 2,
    bf16: 2,
    f32: 4,
    f64: 8,
  }),
);
