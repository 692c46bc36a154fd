/** Fourier transforms and windows, as in `torch.fft`. */

import type { Padding } from "../ops.js";
import type { Tensor } from "../tensor.js";
import type { Axes, OptionsLike, Shape } from "../types.js";
import { bind } from "../bind.js";

export interface FftOptions {
  /** The axis to transform, or several. By default they are the last ones. */
  axis?: Axes;
  /** The length of the signal along each, to which it is cut or padded. */
  length?: Shape;
  /** Which direction divides by the length. The default is `"backward"`. */
  norm?: "backward" | "forward" | "ortho";
}

export interface StftOptions {
  /** The distance between frames. The default is a quarter of one. */
  hopLength?: number;
  /** What each frame is multiplied by. The default is ones. */
  window?: Tensor;
  /** Whether the signal is padded so that frames are centred on their times. The default is true. */
  center?: boolean;
  normalized?: boolean;
  /** Whether only the first half of the frequencies is kept, as it is by default for a real signal. */
  onesided?: boolean;
}

type Transform = (x: Tensor, options?: FftOptions) => Tensor;
/** It is periodic by default. */
type Window = <S extends string>(
  length: number,
  periodic?: boolean,
  options?: OptionsLike<S>,
) => Tensor;
type Frequencies = <S extends string>(
  length: number,
  spacing?: number,
  options?: OptionsLike<S>,
) => Tensor;
type Shift = (x: Tensor, axes?: Axes | null) => Tensor;

export const fft = bind<Transform>("fft", 2);
export const ifft = bind<Transform>("ifft", 2);
/** The first half of the spectrum of a real signal. */
export const rfft = bind<Transform>("rfft", 2);
/** The inverse of {@link rfft}. An odd length must be given. */
export const irfft = bind<Transform>("irfft", 2);
/** The real spectrum of a Hermitian signal, of which this is the first half. */
export const hfft = bind<Transform>("hfft", 2);
export const ihfft = bind<Transform>("ihfft", 2);
export const fft2 = bind<Transform>("fft2", 2);
export const ifft2 = bind<Transform>("ifft2", 2);
export const rfft2 = bind<Transform>("rfft2", 2);
export const irfft2 = bind<Transform>("irfft2", 2);
/** Along any number of axes, by default all. */
export const fftn = bind<Transform>("fftn", 2);
export const ifftn = bind<Transform>("ifftn", 2);
export const rfftn = bind<Transform>("rfftn", 2);
export const irfftn = bind<Transform>("irfftn", 2);

/** The frequency of each result of {@link fft}, for samples that are `spacing` apart. */
export const fftfreq = bind<Frequencies>("fftfreq", 3);
export const rfftfreq = bind<Frequencies>("rfftfreq", 3);
/** Moves the frequency 0 to the middle of `axes`, by default all. */
export const fftshift = bind<Shift>("fftshift", 2);
export const ifftshift = bind<Shift>("ifftshift", 2);

export const hannWindow = bind<Window>("hannWindow", 3);
export const hammingWindow = bind<Window>("hammingWindow", 3);
export const blackmanWindow = bind<Window>("blackmanWindow", 3);
export const bartlettWindow = bind<Window>("bartlettWindow", 3);
/** It narrows as `beta`, by default 12, grows. */
export const kaiserWindow = bind<
  <S extends string>(
    length: number,
    periodic?: boolean,
    beta?: number,
    options?: OptionsLike<S>,
  ) => Tensor
>("kaiserWindow", 4);

/** The spectrum of each frame of `size` samples along the last axis, as `[.., frequencies, frames]`. */
export const stft = bind<
  (signal: Tensor, size: number, options?: StftOptions & { padMode?: Padding }) => Tensor
>("stft", 3);
/** The inverse of {@link stft}. By default it gives all the samples that the frames cover. */
export const istft = bind<
  (spectra: Tensor, size: number, options?: StftOptions & { length?: number }) => Tensor
>("istft", 3);
