//! A device's rows under its two ceilings, on logarithmic axes, as SVG.

use std::fmt::{self, Display, Formatter};
use std::ops::Range;

use super::Text;
use crate::workloads::peaks;
use crate::{Hardware, Results, figure};

/// The plot's place in a picture of 1100 by 460. The labels may run on to its right.
const ACROSS: Range<f64> = 70.0..900.0;
const DOWN: Range<f64> = 20.0..410.0;

/// The room that a label takes: its height, and the width of a letter.
const LINE: f64 = 14.0;
const LETTER: f64 = 6.8;
const MAX_LETTERS: usize = 28;

/// Past this many points, only the fastest have labels. All show their name when pointed at.
const MAX_LABELS: usize = 16;

pub struct Roofline<'a> {
    /// In GB/s and GFLOP/s.
    bandwidth: f64,
    peak: f64,
    /// Names with their FLOPs to a byte and their GFLOP/s, from the fastest down.
    points: Vec<(&'a str, [f64; 2])>,
    /// The powers of ten at the ends of each axis.
    decades: [Range<i32>; 2],
}

impl<'a> Roofline<'a> {
    /// `None` if the device lacks a ceiling, or has no row that computes.
    pub fn of(run: &'a Results, device: &Hardware) -> Option<Roofline<'a>> {
        let bandwidth = device.peak_bytes_per_second? * 1e-9;
        let peak = device.peak_flops_per_second? * 1e-9;
        let rows = run.results.iter().filter(|row| row.device == device.name);
        let points = rows.filter(|row| !peaks::is_ceiling(&row.name)).filter_map(|row| {
            let flops = row.work.flops.filter(|&flops| flops > 0.0)?;
            Some((&*row.name, [flops / row.work.bytes?, flops * 1e-9 / row.seconds?.median]))
        });
        let mut points: Vec<_> = points.collect();
        points.sort_by(|a, b| b.1[1].total_cmp(&a.1[1]));
        let decades = [0, 1].map(|axis| {
            let corner = [peak / bandwidth, peak][axis];
            let logs = points.iter().map(|point| point.1[axis]).chain([corner]).map(f64::log10);
            let (low, high) = logs.fold((f64::MAX, f64::MIN), |(a, b), x| (a.min(x), b.max(x)));
            (low - 0.1).floor() as i32..(high + 0.1).ceil() as i32
        });
        (!points.is_empty()).then_some(Roofline { bandwidth, peak, points, decades })
    }

    fn place(&self, point: [f64; 2]) -> [f64; 2] {
        let [x, y] = [0, 1].map(|axis| {
            let Range { start, end } = self.decades[axis];
            (point[axis].log10() - f64::from(start)) / f64::from(end - start)
        });
        [ACROSS.start + x * (ACROSS.end - ACROSS.start), DOWN.end - y * (DOWN.end - DOWN.start)]
    }

    fn axes(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (Range { start: left, end: right }, Range { start: top, end: bottom }) = (ACROSS, DOWN);
        let ticks = |axis: usize| {
            let Range { start, end } = self.decades[axis];
            (start..=end).map(|power| 10f64.powi(power))
        };
        for tick in ticks(0) {
            let ([x, _], below) = (self.place([tick, 1.0]), bottom + 18.0);
            writeln!(f, "<path class=grid d=\"M{x:.1} {top}V{bottom}\"/>")?;
            writeln!(f, "<text class=axis x={x:.1} y={below} text-anchor=middle>{tick}</text>")?;
        }
        for tick in ticks(1) {
            let ([_, y], beside) = (self.place([1.0, tick]), left - 6.0);
            writeln!(f, "<path class=grid d=\"M{left} {y:.1}H{right}\"/>")?;
            writeln!(f, "<text class=axis x={beside} y={y:.1} dy=4 text-anchor=end>{tick}</text>")?;
        }
        writeln!(
            f,
            "<text class=axis x=485 y=452 text-anchor=middle>FLOPs for each byte moved</text>\n\
             <text class=axis transform=\"translate(12 215) rotate(-90)\" text-anchor=middle>\
             GFLOP/s</text>"
        )
    }

    fn roof(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let [least_x, least_y] = [0, 1].map(|axis| 10f64.powi(self.decades[axis].start));
        let foot = least_x.max(least_y / self.bandwidth);
        let [x, y] = self.place([foot, foot * self.bandwidth]);
        let [corner, top] = self.place([self.peak / self.bandwidth, self.peak]);
        let (bandwidth, peak, right) = (figure(self.bandwidth), figure(self.peak), ACROSS.end);
        writeln!(
            f,
            "<path class=roof d=\"M{x:.1} {y:.1}L{corner:.1} {top:.1}H{right}\"/>\n\
             <text class=axis x={corner:.1} y={top:.1} dy=-7>{bandwidth} GB/s, {peak} GFLOP/s</text>"
        )
    }
}

impl Display for Roofline<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "<svg viewBox=\"0 0 1100 460\" role=img aria-label=\"A roofline chart\">")?;
        self.axes(f)?;
        self.roof(f)?;
        let mut labels: Vec<(Range<f64>, f64)> = Vec::new();
        for &(name, point) in &self.points {
            let ([x, y], rate) = (self.place(point), figure(point[1]));
            let title = format!("<title>{}: {rate} GFLOP/s</title>", Text(name));
            writeln!(f, "<circle cx={x:.1} cy={y:.1} r=4>{title}</circle>")?;
            if labels.len() == MAX_LABELS {
                continue;
            }
            // The end of a name tells variants apart.
            let excess = name.chars().count().saturating_sub(MAX_LETTERS);
            let cut = if excess > 0 { "…" } else { "" };
            let name: String = cut.chars().chain(name.chars().skip(excess)).collect();
            let (left, mut height) = (x + 12.0, y);
            let span = x - 4.0..left + LETTER * name.chars().count() as f64;
            let overlaps = |other: &Range<f64>| other.start < span.end && span.start < other.end;
            while labels.iter().any(|(other, at)| overlaps(other) && (at - height).abs() < LINE) {
                height += 2.0;
            }
            writeln!(f, "<path class=leader d=\"M{x:.1} {y:.1}L{:.1} {height:.1}\"/>", left - 2.0)?;
            writeln!(f, "<text x={left:.1} y={height:.1} dy=4>{}</text>", Text(&name))?;
            labels.push((span, height));
        }
        write!(f, "</svg>")
    }
}
