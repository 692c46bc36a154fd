//! Shaders as people publish them run unchanged, and a bug that is planted in each is caught.
//!
//! They are in `tests/shaders`. Their expected values come from the plain loops here.

use super::*;

/// Numbers in row-major order.
#[derive(Clone)]
struct Grid(Vec<usize>, Vec<f64>);

impl Grid {
    fn of<const N: usize>(shape: [usize; N], value: impl Fn([usize; N]) -> f64) -> Grid {
        let place = |mut index: usize| {
            let mut place = [0; N];
            for axis in (0..N).rev() {
                (place[axis], index) = (index % shape[axis], index / shape[axis]);
            }
            place
        };
        Grid(shape.into(), (0..shape.iter().product()).map(place).map(value).collect())
    }

    /// Whole numbers below `end`, each then turned by `scale`.
    fn seeded(shape: &[usize], end: u64, scale: fn(f64) -> f64) -> Grid {
        let states =
            std::iter::successors(Some(17u64), |x| Some(x.wrapping_mul(6364136223846793005) + 1));
        let values = states.skip(3).map(|state| scale(((state >> 32) % end) as f64));
        Grid(shape.into(), values.take(shape.iter().product()).collect())
    }

    fn picture(shape: &[usize]) -> Grid {
        Grid::seeded(shape, 256, |level| level / 255.0)
    }

    fn signed(shape: &[usize]) -> Grid {
        Grid::seeded(shape, 1 << 16, |x| x / 32768.0 - 1.0)
    }

    fn at<const N: usize>(&self, place: [usize; N]) -> f64 {
        self.1[place.iter().zip(&self.0).fold(0, |index, (at, side)| index * side + at)]
    }

    /// The number that is so many steps along an axis, or else at the edge.
    fn near<const N: usize>(&self, mut place: [usize; N], steps: [isize; N]) -> f64 {
        for axis in 0..N {
            place[axis] = place[axis].saturating_add_signed(steps[axis]).min(self.0[axis] - 1);
        }
        self.at(place)
    }

    fn sorted(&self) -> Grid {
        let mut sorted = self.clone();
        sorted.1.sort_by(f64::total_cmp);
        sorted
    }
}

type Named<'a> = &'a [(&'a str, &'a Grid)];

/// Runs `file` beside a copy whose shader has `bug`: first on seeded values, where a second right
/// copy outvotes that, and then against `expected`.
#[track_caller]
fn check(file: &str, words: &str, bug: [&str; 2], inputs: Named, expected: Named) {
    let (folder, stem) = (Folder::new(), file.split('.').next().unwrap());
    let (shader, wgsl) = (format!("{stem}.wgsl"), published(&format!("{stem}.wgsl")));
    assert!(wgsl.contains(bug[0]) && !wgsl.contains("situ"));
    for copy in ["right", "again", "wrong"] {
        folder.write(&format!("{copy}/{file}"), published(file));
        let text = wgsl.replacen(bug[0], bug[1], usize::from(copy == "wrong"));
        folder.write(&format!("{copy}/{shader}"), text);
    }
    for (name, grids) in [("in.npz", inputs), ("out.npz", expected)] {
        let tensor =
            |Grid(shape, values): &Grid| Tensor::from_vec(values.clone(), &shape[..]).unwrap();
        files::save(folder.join(name), grids.iter().map(|(name, x)| (name, tensor(x)))).unwrap();
    }
    for others in [&format!("again/{file}"), "--input in.npz --expect out.npz"] {
        let run = failed(bench(
            &folder,
            &format!("right/{file} wrong/{file} {others} {words} --untimed"),
        ));
        let right = row(&run, &format!("right/{file}"));
        assert!(right["checked"] == true && right["error"].is_null(), "{right}");
        assert!(right["warnings"].is_null(), "{right}");
        assert_rejected(&run, &format!("wrong/{file}"), "differ)");
    }
}

#[test]
fn blur() {
    let image = Grid::picture(&[40, 70, 4]);
    let mean = |grid: &Grid, [dy, dx]: [isize; 2]| {
        Grid::of([40, 70, 4], |at| {
            (-2..=2).map(|d| grid.near(at, [d * dy, d * dx, 0])).sum::<f64>() / 5.0
        })
    };
    let blurred = mean(&mean(&image, [0, 1]), [1, 0]);
    let bug = ["d <= params.radius", "d < params.radius"];
    check("blur.passes", "", bug, &[("inputTex", &image)], &[("outputTex", &blurred)]);
}

#[test]
fn histogram() {
    let photo = Grid::picture(&[37, 50, 4]);
    let counts = Grid::of([256, 3], |[bin, channel]| {
        photo.1.chunks(4).filter(|texel| (texel[channel] * 255.0).round() == bin as f64).count()
            as f64
    });
    let bug = ["position.xy < texture", "position.xy + 1 < texture"];
    check(
        "histogram.wgsl",
        "--texture 50x37",
        bug,
        &[("photo", &photo)],
        &[("histogram", &counts)],
    );
}

#[test]
fn scan() {
    let input = Grid::seeded(&[1000], 1000, |x| x);
    let sums = Grid::of([1000], |[end]| input.1[..=end].iter().sum());
    check(
        "scan.passes",
        "",
        ["wid.x > 0u", "wid.x > 1u"],
        &[("input", &input)],
        &[("output", &sums)],
    );
}

#[test]
fn radix_sort() {
    let keys = Grid::seeded(&[300], 1 << 32, |x| x);
    // It is wrong only in the top digit, which small keys would hide.
    let bug = ["keys[i] >> round.shift", "(keys[i] & 0x7fffffffu) >> round.shift"];
    check("radix.passes", "", bug, &[("keys", &keys)], &[("keys", &keys.sorted())]);
}

#[test]
fn bitonic_sort() {
    let data = Grid::signed(&[256]);
    let bug = ["partner >= arrayLength", "partner + 1 >= arrayLength"];
    check("bitonic.passes", "", bug, &[("data", &data)], &[("data", &data.sorted())]);
}

#[test]
fn boids() {
    let flock = Grid::signed(&[100, 4]);
    let after = Grid::of([100, 4], |[me, part]| {
        let (axis, to) = (part % 2, |other, axis| flock.at([other, axis]) - flock.at([me, axis]));
        let within = |reach| (0..100).filter(move |&x| x != me && to(x, 0).hypot(to(x, 1)) < reach);
        let steer: f64 =
            within(0.5).map(|x| 0.2 * to(x, axis) + 0.3 * flock.at([x, 2 + axis])).sum();
        let push: f64 = within(0.2).map(|x| -0.4 * to(x, axis)).sum();
        let velocity = flock.at([me, 2 + axis]) + steer / within(0.5).count().max(1) as f64 + push;
        if part < 2 { flock.at([me, axis]) + 0.1 * velocity } else { velocity }
    });
    let words = "--length 400 --threads before.length/4 --set dt=0.1 --set sight=0.5 \
                 --set crowding=0.2 --set weights=0.2,0.3,0.4";
    let bug = ["if (i == id.x) { continue; }", ""];
    check("boids.wgsl", words, bug, &[("before", &flock)], &[("after", &after)]);
}

#[test]
fn life() {
    let first = Grid::seeded(&[12, 20], 2, |x| x);
    let last = (0..3).fold(first.clone(), |cells, _| {
        Grid::of([12, 20], |[y, x]| {
            let around = [(11, 19), (11, 0), (11, 1), (0, 19), (0, 1), (1, 19), (1, 0), (1, 1)];
            let count: f64 =
                around.iter().map(|(dy, dx)| cells.at([(y + dy) % 12, (x + dx) % 20])).sum();
            f64::from(count == 3.0 || count == 2.0 && cells.at([y, x]) == 1.0)
        })
    });
    check(
        "life.passes",
        "",
        ["id.xy + size +", "id.xy +"],
        &[("cells", &first)],
        &[("cells", &last)],
    );
}

#[test]
fn n_body() {
    let bodies = Grid::signed(&[96, 4]);
    let pulls = Grid::of([96, 3], |[me, axis]| {
        let pull = |other| {
            let to = [0, 1, 2].map(|axis| bodies.at([other, axis]) - bodies.at([me, axis]));
            to[axis]
                * bodies.at([other, 3])
                * (to.iter().map(|x| x * x).sum::<f64>() + 0.01).powf(-1.5)
        };
        (0..96).map(pull).sum()
    });
    let words = "--length bodies=384 --length 288 --threads 96 --set SOFTENING=0.01";
    let bug = ["var i = 0u; i < TILE", "var i = 1u; i < TILE"];
    check("nbody.wgsl", words, bug, &[("bodies", &bodies)], &[("accelerations", &pulls)]);
}

#[test]
fn mip_maps() {
    let image = Grid::picture(&[32, 48, 4]);
    let [half, quarter] = [2, 4].map(|side| {
        Grid::of([32 / side, 48 / side, 4], |[y, x, channel]| {
            let texels = (0..side * side)
                .map(|i| image.at([y * side + i / side, x * side + i % side, channel]));
            texels.sum::<f64>() / (side * side) as f64
        })
    });
    let levels = [("level1", &half), ("level2", &quarter)];
    check("mipmap.passes", "", ["corner + 1,", "corner,"], &[("level0", &image)], &levels);
}

#[test]
fn subgroup_reduction() {
    let values = Grid::seeded(&[1000], 2000, |x| x - 1000.0);
    let totals = Grid(vec![8], values.1.chunks(128).map(|part| part.iter().sum()).collect());
    let words = "--length values=1000 --length totals=8 --threads 1000";
    let bug = ["if subgroupElect()", "if !subgroupElect()"];
    check("subgroup_sum.wgsl", words, bug, &[("values", &values)], &[("totals", &totals)]);
}

#[test]
fn culling_with_an_indirect_dispatch() {
    let spheres = Grid::signed(&[200, 4]);
    let depths = Grid::of([200], |[i]| {
        let depth = 0.6 * spheres.at([i, 0]) + 0.8 * spheres.at([i, 2]) + 0.1 + spheres.at([i, 3]);
        if depth > 0.0 { depth.sqrt() } else { -1.0 }
    });
    let bug = [" + 31u) / 32u", ") / 32u"];
    check("cull.passes", "", bug, &[("spheres", &spheres)], &[("depths", &depths)]);
}

#[test]
fn colour_grading_through_a_volume() {
    let frame = Grid::picture(&[9, 21, 4]);
    // A table of a linear map is interpolated exactly.
    let grade = |[r, g, b]: [f64; 3], channel: usize| [1.0 - b, (r + g) / 2.0, r, 1.0][channel];
    let lut = Grid::of([5, 5, 5, 4], |[b, g, r, x]| grade([r, g, b].map(|x| x as f64 / 4.0), x));
    let graded = Grid::of([9, 21, 4], |[y, x, channel]| match channel {
        3 => frame.at([y, x, 3]),
        _ => grade([0, 1, 2].map(|channel| frame.at([y, x, channel])), channel),
    });
    let (words, bug) = ("--texture frame=21,9 --texture lut=5,5,5", ["(size - 1.0) + 0.5", "size"]);
    check("grade.wgsl", words, bug, &[("frame", &frame), ("lut", &lut)], &[("graded", &graded)]);
}

#[test]
fn tone_mapping_of_layers() {
    let hdr = Grid::seeded(&[3, 10, 13, 4], 1024, |x| x / 16.0);
    let ldr = Grid::of([3, 10, 13, 4], |at @ [layer, .., channel]| {
        let light = hdr.at(at) * 0.5 / f64::from(1 << layer);
        if channel == 3 { 1.0 } else { light / (1.0 + light) }
    });
    let words = "--texture 13,10,3 --format hdr=rgba16float --range hdr=0,64 --set exposure=0.5 \
                 --set stops=-1";
    let bug = ["id.xy, id.z, 0)", "id.xy, 0, 0)"];
    check("tonemap.wgsl", words, bug, &[("hdr", &hdr)], &[("ldr", &ldr)]);
}

#[test]
fn heat_in_a_volume() {
    let now = Grid::signed(&[5, 6, 7]);
    let then = Grid::of([5, 6, 7], |at| {
        let steps = [[1, 0, 0], [-1, 0, 0], [0, 1, 0], [0, -1, 0], [0, 0, 1], [0, 0, -1]];
        now.at(at) + 0.1 * steps.iter().map(|&step| now.near(at, step) - now.at(at)).sum::<f64>()
    });
    let bug = ["textureDimensions(now)) - 1", "textureDimensions(now)).zyx - 1"];
    check("heat.wgsl", "--texture 7,6,5", bug, &[("now", &now)], &[("then", &then)]);
}

#[test]
fn sobel() {
    let image = Grid::picture(&[11, 19, 4]);
    let edges = Grid::of([11, 19], |[y, x]| {
        let grey = |dy, dx| {
            [0, 1, 1, 2].map(|c| image.near([y, x, c], [dy, dx, 0]) / 4.0).iter().sum::<f64>()
        };
        let across = [-1, 0, 0, 1].map(|d| grey(d, 1) - grey(d, -1)).iter().sum::<f64>();
        across.hypot([-1, 0, 0, 1].map(|d| grey(1, d) - grey(-1, d)).iter().sum())
    });
    let bug = ["vec2(DOWN[y][x], ", "vec2(DOWN[x][y], "];
    check("sobel.wgsl", "--texture 19,11", bug, &[("source", &image)], &[("edges", &edges)]);
}
