//! Tensors print as NumPy prints them.

use situ::prelude::*;
use situ_tests::*;

fn body(x: &Tensor) -> String {
    x.to_string().rsplit_once('\n').unwrap().0.to_string()
}

/// Each text is NumPy's for the same array.
#[test]
fn values_look_like_numpys() -> Result<()> {
    assert_eq!(body(&Tensor::new([[1, -20], [300, 4]])?), "[[  1 -20]\n [300   4]]");
    assert_eq!(
        body(&Tensor::new([1.0, 0.1, -2.25, f32::NAN, f32::NEG_INFINITY])?),
        "[ 1.    0.1  -2.25   nan  -inf]"
    );
    assert_eq!(body(&Tensor::new([1e-5, 1.5, 2e10])?), "[1.0e-05 1.5e+00 2.0e+10]");
    assert_eq!(body(&Tensor::new([0.1, 1.0 / 3.0])?.to("f16")?), "[0.1    0.3333]");
    assert_eq!(
        body(&Tensor::arange(8, ())?.reshape([2, 2, 2])?),
        "[[[0 1]\n  [2 3]]\n\n [[4 5]\n  [6 7]]]"
    );
    assert_eq!(
        body(&Tensor::arange(30, ())?),
        concat!(
            "[ 0  1  2  3  4  5  6  7  8  9 10 11 12 13 14 15 16 17 18 19 20 21 22 23\n",
            " 24 25 26 27 28 29]"
        )
    );
    assert_eq!(
        body(&Tensor::arange(2000, ())?.reshape([200, 10])?),
        concat!(
            "[[   0    1    2 ...    7    8    9]\n",
            " [  10   11   12 ...   17   18   19]\n",
            " [  20   21   22 ...   27   28   29]\n",
            " ...\n",
            " [1970 1971 1972 ... 1977 1978 1979]\n",
            " [1980 1981 1982 ... 1987 1988 1989]\n",
            " [1990 1991 1992 ... 1997 1998 1999]]"
        )
    );
    assert_eq!(body(&Tensor::zeros([0, 3], ())?), "[]");
    Ok(())
}

#[test]
fn whole_numbers_are_shown_in_full() -> Result<()> {
    assert_eq!(body(&Tensor::new(123456.0)?), "123456.");
    assert_eq!(
        body(&Tensor::new([123456792.0, -1.0, f32::NAN])?),
        "[123456792.        -1.        nan]"
    );
    assert_eq!(
        format!("{:.2}", Tensor::new([123456.0, 1.0])?).lines().next(),
        Some("[123456.      1.]")
    );
    assert_eq!(
        body(&Tensor::new([65504.0, 2052.0, 100.5])?.to("f16")?),
        "[65504.   2052.    100.5]"
    );
    assert_eq!(body(&Tensor::new(123456.0)?.to("bf16")?), "123392.");
    assert_eq!(body(&Tensor::from_vec(vec![2f64.powi(53)], [1])?), "[9007199254740992.]");
    assert_eq!(body(&Tensor::new([1e30, 1.0])?), "[1.e+30 1.e+00]");
    Ok(())
}

#[test]
fn the_shape_dtype_and_device_follow_the_values() -> Result<()> {
    let x = Tensor::new([0.12345, 2.0])?.to("gpu")?;
    assert_eq!(format!("{x:.2}"), "[0.12 2.  ]\nshape=[2], dtype=f32, device=gpu:0");
    assert_eq!(format!("{x:?}"), "Tensor(f32[2] on gpu:0)");
    assert_eq!(
        Tensor::full((), true, "cpu")?.to_string(),
        "true\nshape=[], dtype=bool, device=cpu"
    );
    Ok(())
}

#[test]
fn a_large_tensor_reads_back_only_what_it_shows() {
    alone(&[], || {
        let x = Tensor::ones([1000, 1000], gpu())?;
        assert_eq!(cost(&gpu(), || Ok(x.to_string()))?.bytes_out, 6 * 6 * 4);
        Ok(())
    });
}
