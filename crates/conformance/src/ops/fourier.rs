//! The ops of the `fourier` family.

use situ::fft::{self, FftNorm, FftOptions, StftOptions};
use situ::{PadMode, Result, Tensor};

use super::basic::given;
use crate::arguments::Arguments;

/// `None` if `op` is not one of them.
pub(super) async fn apply(op: &str, a: &Arguments<'_>) -> Result<Option<Vec<Tensor>>> {
    let (x, len) = (|| a.tensor(0), || a.int("window_length"));
    macro_rules! transform {
        ($name:ident) => {
            Ok(Some(vec![fft::$name(x()?, fft_options(a)?)?]))
        };
    }
    by_name!(op, transform: fft ifft rfft irfft hfft ihfft fft2 ifft2 rfft2 irfft2 fftn ifftn rfftn irfftn);
    macro_rules! window {
        ($name:ident) => {
            Ok(Some(vec![fft::$name(len()?, a.get("periodic")?, a.options()?)?]))
        };
    }
    by_name!(op, window: hann_window hamming_window blackman_window bartlett_window);
    Ok(Some(vec![match op {
        "kaiser_window" => {
            fft::kaiser_window(len()?, a.get("periodic")?, a.float("beta")?, a.options()?)?
        }
        "fftshift" => fft::fftshift(x()?, a.axes()?)?,
        "ifftshift" => fft::ifftshift(x()?, a.axes()?)?,
        "fftfreq" => fft::fftfreq(a.int("n")?, a.float("d")?, a.options()?)?,
        "rfftfreq" => fft::rfftfreq(a.int("n")?, a.float("d")?, a.options()?)?,
        "unfold" => x()?.unfold(a.int("dim")?, a.int("size")?, a.int("step")?)?,
        "stft" => {
            let mode =
                a.choice("pad_mode", &[("reflect", PadMode::Reflect), ("constant", 0.into())])?;
            fft::stft(x()?, a.int("n_fft")?, stft_options(a)?.pad_mode(mode))?
        }
        "istft" => {
            let options =
                given(stft_options(a)?, a.get::<Option<i64>>("length")?, StftOptions::length);
            fft::istft(x()?, a.int("n_fft")?, options)?
        }
        _ => return Ok(None),
    }]))
}

fn fft_options(a: &Arguments) -> Result<FftOptions> {
    let norms =
        [("backward", FftNorm::Backward), ("forward", FftNorm::Forward), ("ortho", FftNorm::Ortho)];
    let options = FftOptions::new().norm(a.choice("norm", &norms)?);
    let options = given(options, a.get::<Option<Vec<i64>>>("dim")?, FftOptions::axis);
    Ok(given(options, a.get::<Option<Vec<i64>>>("s")?, FftOptions::length))
}

fn stft_options(a: &Arguments) -> Result<StftOptions> {
    let options = StftOptions::new().center(a.get("center")?).normalized(a.get("normalized")?);
    let options = given(options, a.get::<Option<i64>>("hop_length")?, StftOptions::hop_length);
    let options = given(options, a.get("onesided")?, StftOptions::onesided);
    Ok(given(options, a.optional(1), StftOptions::window))
}
