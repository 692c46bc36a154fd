// The half of the WebGPU back end that calls the browser. `src/gpu` plans the work.
//
// Calls take effect in their order. Work whose shaders are still compiling is held back, with all
// that follows it, so that later shaders are compiled meanwhile and the page stays responsive.

import { type Check, checked, type Failure, oneLine } from "./errors.js";
import { type Pipeline, Pipelines } from "./pipelines.js";
import { PIECE_BYTES, Readback } from "./readback.js";

export const [COPY_SRC, COPY_DST, UNIFORM, STORAGE, QUERY_RESOLVE] = [4, 8, 64, 128, 512];
/** A binding of parameters has this size, and lies at a multiple of 256 bytes. */
const [PARAMS_BYTES, PARAMS_STEP_WORDS] = [4096, 64];
const MAX_PARAMS_WORDS = 1 << 16;
const [MAX_BIND_GROUPS, MAX_STAMPS] = [8192, 4096];
/** Ends a pass. One that a watchdog has aborted is never counted. */
const SEAL = `@group(0)@binding(1)var<storage,read_write>passes:u32;
@compute@workgroup_size(1)fn main(){passes++;}`;

interface Storage {
  raw: GPUBuffer;
  /** Whether there was room for it, until that is known to be so. */
  check?: Check;
  isRefused?: boolean;
  /** The last submission that uses it. */
  user?: Submission;
}

interface Dispatch {
  pipeline: Pipeline;
  /** The grid, then the buffer, offset and size of each binding. */
  words: Uint32Array;
  buffers: GPUBuffer[];
  paramsOffset: number;
  timestampWrites?: GPUComputePassTimestampWrites;
}

type Command = (encoder: GPUCommandEncoder) => void;

class Submission {
  /** Each array is one pass. */
  steps: (Dispatch[] | Command)[] = [];
  params: number[] = [];
  /** What must be compiled first. */
  awaited = new Set<Promise<unknown>>();
  afterwards: (() => void)[] = [];
}

class Batch {
  checks = new Set<Check>();
  mappings: Promise<boolean>[] = [];
  /** The passes that were submitted. */
  passes = 0;
  /** The buffer of its fault words. */
  status?: GPUBuffer;
  stamps = 0;
}

export class Queue {
  readonly device: GPUDevice;
  readonly isAdopted: boolean;
  readonly isSoftware: boolean;
  loss?: string;
  readonly #pipelines: Pipelines;
  readonly #readback: Readback;
  readonly #buffers = new Map<number, Storage>();
  /** Pooled buffers come back, so most dispatches find theirs here. */
  readonly #bindGroups = new Map<string, GPUBindGroup>();
  readonly #params: GPUBuffer;
  readonly #seal: Dispatch;
  #queries?: GPUQuerySet;
  #count = 0;
  #open = new Submission();
  #batch = new Batch();
  /** The last of the calls that are held back. */
  #held?: Promise<void>;
  #landed?: Check;

  constructor(device: GPUDevice, isAdopted: boolean) {
    [this.device, this.isAdopted] = [device, isAdopted];
    this.isSoftware = Boolean(device.adapterInfo?.isFallbackAdapter);
    [this.#pipelines, this.#readback] = [new Pipelines(device), new Readback(device)];
    void device.lost.then(({ message }) => this.#lose(message || "the driver gave no reason"));
    const size = 4 * MAX_PARAMS_WORDS + 2 * PARAMS_BYTES;
    this.#params = device.createBuffer({ size, usage: UNIFORM | COPY_DST });
    const passes = this.allocate(16);
    this.#seal = {
      pipeline: this.compile("seal", SEAL, "1"),
      words: Uint32Array.of(1, 1, 1, passes, 0, 4),
      buffers: [this.use(passes)],
      paramsOffset: 0,
    };
  }

  limit(name: keyof GPUSupportedLimits): number {
    return this.device.limits[name] as number;
  }

  /** The fewest or the most lanes of a subgroup. A browser that does not tell may have any that WebGPU allows. */
  lanes(most: boolean): number {
    const info = this.device.adapterInfo;
    return most ? (info?.subgroupMaxSize ?? 128) : (info?.subgroupMinSize ?? 4);
  }

  has(feature: string): boolean {
    return this.device.features.has(feature);
  }

  compile(name: string, source: string, writable: string): Pipeline {
    return this.#pipelines.compile(name, source, writable);
  }

  allocate(size: number, usage = STORAGE, id = this.#count++): number {
    const descriptor = { size, usage: usage | COPY_SRC | COPY_DST };
    const [raw, check] = checked(this.device, () => this.device.createBuffer(descriptor));
    const storage: Storage = { raw, check };
    void check.then((failure) => (failure ? (storage.isRefused = true) : delete storage.check));
    this.#buffers.set(id, storage);
    return id;
  }

  free(id: number): void {
    const { raw, user } = this.#buffers.get(id) as Storage;
    this.#buffers.delete(id);
    if (user === this.#open) this.afterwards(() => raw.destroy());
    else this.#inOrder(() => raw.destroy());
  }

  /** The buffer, for a step that is about to be recorded. */
  use(id: number): GPUBuffer {
    const storage = this.#storage(id);
    storage.user = this.#open;
    return storage.raw;
  }

  /** Records a copy or a draw, which must wait for `awaited`. */
  record(command: Command, awaited?: Promise<unknown>): void {
    this.#open.steps.push(command);
    if (awaited) this.#open.awaited.add(awaited);
  }

  /** Calls `act` as soon as what has been recorded is submitted. */
  afterwards(act: () => void): void {
    this.#open.afterwards.push(act);
  }

  write(id: number, offset: number, bytes: Uint8Array): void {
    // A write lands ahead of all that has yet to be submitted.
    if (this.#buffers.get(id)?.user === this.#open) this.send();
    const [{ raw, check }, { queue }, batch] = [this.#storage(id), this.device, this.#batch];
    // The caller may change its bytes as soon as this returns.
    const data = (this.#held ? new Uint8Array(bytes) : bytes) as Uint8Array<ArrayBuffer>;
    const write = (): void => {
      const [whole, last] = [data.length - (data.length % 4), new Uint8Array(4)];
      queue.writeBuffer(raw, offset, data, 0, whole);
      last.set(data.subarray(whole));
      if (whole < data.length) queue.writeBuffer(raw, offset + whole, last);
    };
    this.#inOrder(check ? () => batch.checks.add(checked(this.device, write)[1]) : write);
  }

  /** Has `submit` fill a buffer at once, since the page may change what it copies as soon as this returns. */
  fill(id: number, size: number, submit: (target: GPUBuffer) => Check): void {
    if (this.#buffers.get(id)?.user === this.#open) this.send();
    if (!this.#held) return void this.#batch.checks.add(submit(this.#storage(id).raw));
    // Work that is held back may still need what the buffer has now.
    const between = this.allocate(size);
    try {
      const [source, target] = [this.use(between), this.use(id)];
      this.record((encoder) => encoder.copyBufferToBuffer(source, 0, target, 0, size));
      this.#batch.checks.add(submit(source));
    } finally {
      this.free(between);
    }
  }

  clear(id: number): void {
    const status = (this.#batch.status = this.use(id));
    this.record((encoder) => encoder.clearBuffer(status));
  }

  read(id: number, offset: number, length: number): Uint8Array {
    const [bytes, source, batch] = [new Uint8Array(length), this.use(id), this.#batch];
    // Copies start and end on whole words.
    for (let done = 0; done < length;) {
      const [start, skip] = [offset + done, (offset + done) % 4];
      const piece = bytes.subarray(done, (done += PIECE_BYTES - skip));
      const size = (skip + piece.length + 3) & ~3;
      let staging: GPUBuffer;
      this.record((encoder) => {
        staging = this.#readback.take(size);
        encoder.copyBufferToBuffer(source, start - skip, staging, 0, size);
      });
      this.afterwards(
        () => staging && batch.mappings.push(this.#readback.land(staging, skip, piece)),
      );
    }
    return bytes;
  }

  dispatch(pipeline: Pipeline, all: Uint32Array, isTimed: boolean): void {
    if (this.#open.params.length > MAX_PARAMS_WORDS) this.send();
    const { steps, params, awaited } = this.#open;
    const [words, buffers] = [all.slice(0, 3 + 3 * pipeline.writable.length), [] as GPUBuffer[]];
    for (let at = 3; at < words.length; at += 3) buffers.push(this.use(words[at]));
    const dispatch: Dispatch = { pipeline, words, buffers, paramsOffset: 4 * params.length };
    for (let at = words.length; at < all.length || params.length % PARAMS_STEP_WORDS; at++)
      params.push(at < all.length ? all[at] : 0);
    if (!pipeline.raw) awaited.add(pipeline);

    // Every device that has timestamps has them around a pass, so a timed dispatch gets its own.
    if (isTimed && this.#batch.stamps < MAX_STAMPS) {
      dispatch.timestampWrites = {
        querySet: (this.#queries ??= this.device.createQuerySet({
          type: "timestamp",
          count: MAX_STAMPS,
        })),
        beginningOfPassWriteIndex: this.#batch.stamps++,
        endOfPassWriteIndex: this.#batch.stamps++,
      };
    }
    const pass = steps.at(-1);
    if (Array.isArray(pass) && !isTimed && !pass[0].timestampWrites) pass.push(dispatch);
    else steps.push([dispatch]);
  }

  stamps(): Uint8Array {
    const { stamps } = this.#batch;
    const id = this.allocate(8 * stamps, QUERY_RESOLVE);
    const [target, queries] = [this.use(id), this.#queries as GPUQuerySet];
    this.record((encoder) => encoder.resolveQuerySet(queries, 0, stamps, target, 0));
    const bytes = this.read(id, 0, 8 * stamps);
    this.free(id);
    return bytes;
  }

  send(): void {
    const [submission, batch, { pipeline }] = [this.#open, this.#batch, this.#seal];
    if (submission.steps.length + submission.afterwards.length === 0) return;
    this.#open = new Submission();
    if (!pipeline.raw && submission.steps.some(Array.isArray)) submission.awaited.add(pipeline);
    this.#inOrder(() => {
      try {
        batch.checks.add(checked(this.device, () => this.#submit(submission, batch))[1]);
      } catch (cause) {
        batch.checks.add(Promise.resolve(["Shader", oneLine(String(cause))]));
      }
    }, submission.awaited);
  }

  finish(): Check {
    const [batch, receipt] = [this.#batch, this.read(this.#seal.words[3], 0, 4)];
    this.send();
    this.#batch = new Batch();
    const earlier = Promise.all([this.#landed, this.#held]);
    return (this.#landed = earlier.then(async (): Check => {
      const isMapped = (await Promise.all(batch.mappings)).every(Boolean);
      const failure = (await Promise.all(batch.checks)).find(Boolean);
      if (!failure && !isMapped) this.#lose("a result could not be mapped");
      if (!failure && new Uint32Array(receipt.buffer)[0] !== batch.passes)
        this.#lose("the driver abandoned some work");
      return this.loss ? (["DeviceLost", this.loss] satisfies Failure) : failure;
    }));
  }

  #storage(id: number): Storage {
    const { raw, isRefused } = this.#buffers.get(id) as Storage;
    // The tensor that it was made for has failed, but the pool hands it out again.
    if (isRefused) {
      this.allocate(raw.size, raw.usage, id);
      this.#inOrder(() => this.#bindGroups.clear());
    }
    const storage = this.#buffers.get(id) as Storage;
    if (storage.check) this.#batch.checks.add(storage.check);
    return storage;
  }

  #inOrder(act: () => unknown, awaited?: Set<Promise<unknown>>): void {
    if (!this.#held && !awaited?.size) return void act();
    const held = Promise.all([this.#held, ...(awaited ?? [])]).then(() => {
      if (this.#held === held) this.#held = undefined;
      act();
    });
    this.#held = held;
  }

  #submit({ steps, params, afterwards }: Submission, batch: Batch): void {
    const [{ queue }, encoder] = [this.device, this.device.createCommandEncoder()];
    let isRefused = false;
    try {
      if (batch.passes === 0) encoder.clearBuffer(this.#seal.buffers[0]);
      for (const step of steps) {
        if (!Array.isArray(step)) step(encoder);
        else if (step.some(({ pipeline }) => !pipeline.raw)) isRefused = true;
        else this.#encode(encoder, step, batch);
      }
      if (params.length > 0) queue.writeBuffer(this.#params, 0, new Uint32Array(params));
      queue.submit([encoder.finish()]);
      // The batch fails, and work that is queued behind it learns so from the fault words.
      if (isRefused && batch.status)
        queue.writeBuffer(batch.status, 0, new Uint8Array(batch.status.size).fill(1));
    } finally {
      for (const act of afterwards) act();
    }
  }

  #encode(encoder: GPUCommandEncoder, dispatches: Dispatch[], batch: Batch): void {
    const pass = encoder.beginComputePass({ timestampWrites: dispatches[0].timestampWrites });
    for (const dispatch of [...dispatches, this.#seal]) {
      const { pipeline, words, paramsOffset } = dispatch;
      pass.setPipeline(pipeline.raw as GPUComputePipeline);
      pass.setBindGroup(0, this.#bindGroup(dispatch), [paramsOffset]);
      pass.dispatchWorkgroups(words[0], words[1], words[2]);
    }
    pass.end();
    batch.passes++;
  }

  #bindGroup({ pipeline: { writable, layout }, words, buffers }: Dispatch): GPUBindGroup {
    const [key, groups] = [`${writable} ${words.subarray(3)}`, this.#bindGroups];
    let group = groups.get(key);
    if (group) return group;
    const windows = buffers.map((buffer, at) => ({
      buffer,
      offset: words[3 * at + 4],
      size: words[3 * at + 5],
    }));
    const resources = [{ buffer: this.#params, size: PARAMS_BYTES }, ...windows];
    const entries = resources.map((resource, binding) => ({ binding, resource }));
    if (groups.size === MAX_BIND_GROUPS) groups.clear();
    groups.set(key, (group = this.device.createBindGroup({ layout, entries })));
    return group;
  }

  #lose(cause: string): void {
    const reopen = `device.reopen(${this.isAdopted ? "newGpuDevice" : ""})`;
    this.loss ??= `the GPU was lost (${oneLine(cause)}); call \`${reopen}\` and remake its tensors`;
  }
}
