// Mapped buffers that bring bytes to the page.

/** The most that one buffer brings, and how much is kept for reuse. */
export const [PIECE_BYTES, KEPT_BYTES] = [16 << 20, 64 << 20];
const [MAP_READ, COPY_DST] = [1, 8];

/** Chromium looks for finished mappings only after 2 ms, and at each message from the page. */
const QUICK_MS = 4;
/** Firefox looks for finished mappings only every 100 ms, and at each submission. */
export const isFirefox = (): boolean => /Firefox\//.test(globalThis.navigator?.userAgent);

export class Readback {
  readonly #device: GPUDevice;
  /** From the oldest. Their sizes are powers of two. */
  readonly #free: GPUBuffer[] = [];
  #waiting = 0;
  #hurry?: ReturnType<typeof setInterval>;
  /** When the wait began, and how long the one before it took. */
  #since = 0;
  #lastMs = Infinity;

  constructor(device: GPUDevice) {
    this.#device = device;
  }

  take(bytes: number): GPUBuffer {
    const size = 2 ** Math.max(8, 32 - Math.clz32(bytes - 1));
    const place = this.#free.findLastIndex((buffer) => buffer.size === size);
    if (place >= 0) return this.#free.splice(place, 1)[0];
    return this.#device.createBuffer({ size, usage: MAP_READ | COPY_DST });
  }

  /** Fills `target` from `skip` on, once the work submitted so far is done. Tells whether it could. */
  async land(buffer: GPUBuffer, skip: number, target: Uint8Array): Promise<boolean> {
    const size = (skip + target.length + 3) & ~3;
    if (this.#waiting++ === 0) void this.#keepAsking();
    try {
      await buffer.mapAsync(MAP_READ, 0, size);
      target.set(new Uint8Array(buffer.getMappedRange(0, size), skip, target.length));
      buffer.unmap();
      this.#keep(buffer);
      return true;
    } catch {
      buffer.destroy();
      return false;
    } finally {
      if (--this.#waiting === 0) {
        clearInterval(this.#hurry);
        this.#lastMs = performance.now() - this.#since;
      }
    }
  }

  async #keepAsking(): Promise<void> {
    const [device, since] = [this.#device, (this.#since = performance.now())];
    if (isFirefox()) this.#hurry = setInterval(() => device.queue.submit([]));
    // Asking takes processor time, so it is done only where the answer is likely to come soon.
    else if (this.#lastMs < QUICK_MS) {
      do {
        device.pushErrorScope("validation");
        await device.popErrorScope().catch(() => {});
      } while (this.#waiting > 0 && this.#since === since && performance.now() < since + QUICK_MS);
    }
  }

  #keep(buffer: GPUBuffer): void {
    const free = this.#free;
    free.push(buffer);
    while (free.reduce((sum, { size }) => sum + size, 0) > KEPT_BYTES) free.shift()?.destroy();
  }
}
