/** What went wrong, for programs that react to it. Later releases may add kinds. */
export type ErrorKind =
  | "Shape"
  | "DType"
  | "Axis"
  | "Index"
  | "Argument"
  | "IncompatibleDevices"
  | "NoSuchDevice"
  | "Transfer"
  | "Unsupported"
  | "WouldBlock"
  | "OutOfMemory"
  | "DeviceLost"
  | "Shader"
  | "Io"
  | "Format"
  | "Disposed"
  | "Uninitialized"
  | (string & {});

/** Every failure of Situ. Its message names the cause and the way out. */
export class SituError extends Error {
  override readonly name = "SituError";
  readonly kind: ErrorKind;

  constructor(kind: ErrorKind, message: string, options?: { cause?: unknown }) {
    super(message, options);
    this.kind = kind;
  }
}
