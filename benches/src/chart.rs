//! Situ's speed against each peer, as an SVG with a row for each workload and a panel for each device.

use std::fmt::{self, Display, Formatter};

use situ_bench::Text;

use crate::contest::{Contest, Set};

/// It paints its own background, since a page's theme need not be the one that a picture sees.
const STYLE: &str = "\
svg { --paper: #fff; --ink: #1f2328; --faint: #d1d9e0; --loss: #ffe5e2; --alarm: #b3261e; \
--0: #d55e00; --1: #0072b2; --2: #008a63; --3: #9b4f96; font: 12px system-ui, sans-serif }
@media (prefers-color-scheme: dark) { svg { --paper: #0d1117; --ink: #e6edf3; --faint: #30363d; \
--loss: #3a1a1c; --alarm: #ff9a91; --0: #ff9440; --1: #58b2f2; --2: #3fd0a0; --3: #e09be0 } }
text { fill: var(--ink) } .strong { font-weight: 700 } .alarm { fill: var(--alarm) }";

/// Each engine has its own shape as well as its own colour.
const MARKS: [(&str, &str); 4] = [
    ("torch", "m-4.5 0a4.5 4.5 0 1 0 9 0a4.5 4.5 0 1 0-9 0"),
    ("burn", "m0-5.5 5.5 5.5-5.5 5.5-5.5-5.5z"),
    ("candle", "m0-5 5 9h-10z"),
    ("onnx", "m-4-4h8v8h-8z"),
];

/// The ticks double from one to the next. A speed beyond them is drawn at the end.
const TICKS: [&str; 9] = ["≤⅛", "¼", "½", "1×", "2", "4", "8", "16", "≥32"];
const EVEN: f64 = 3.0;

const NAMES: f64 = 170.0;
const TICK: f64 = 40.0;
const PLOT: f64 = TICK * (TICKS.len() - 1) as f64;
const PANEL: f64 = PLOT + 36.0;
const TOP: f64 = 112.0;
const LINE: f64 = 17.0;

pub struct Chart<'a>(pub &'a [Contest<'a>]);

#[derive(Clone, Copy, PartialEq)]
enum Line<'a> {
    Workload(&'a str),
    Mean(Set, &'a str),
    Gap,
}

impl Chart<'_> {
    fn lines(&self) -> Vec<Line<'_>> {
        let mut lines = Vec::new();
        for set in Set::ALL {
            let first = lines.len();
            for row in self.0.iter().flat_map(|contest| contest.rows(set)) {
                if !lines.contains(&Line::Workload(&row.name)) {
                    lines.push(Line::Workload(&row.name));
                }
            }
            if let Some(name) = set.mean_name().filter(|_| lines.len() > first + 1) {
                lines.extend([Line::Mean(set, name), Line::Gap]);
            }
        }
        lines
    }
}

impl Display for Chart<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let lines = self.lines();
        let (width, height) = (NAMES + PANEL * self.0.len() as f64, down(lines.len()) + 4.0);
        writeln!(
            f,
            r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}">"#
        )?;
        writeln!(f, "<style>{STYLE}</style>")?;
        writeln!(f, r#"<rect width="100%" height="100%" rx="6" style="fill: var(--paper)"/>"#)?;
        let title = "How many times as fast as each peer Situ is";
        writeln!(f, r#"<text x="{NAMES}" y="22" class="strong" font-size="15">{title}</text>"#)?;
        for (index, line) in lines.iter().enumerate() {
            let (class, name) = match line {
                Line::Workload(name) => ("", name.to_string()),
                Line::Mean(_, name) => ("strong", format!("mean, {name}")),
                Line::Gap => continue,
            };
            label(f, [NAMES - 12.0, down(index) + 4.0], "end", class, &name)?;
        }
        for (index, contest) in self.0.iter().enumerate() {
            writeln!(f, r#"<g transform="translate({})">"#, NAMES + PANEL * index as f64)?;
            heading(f, contest)?;
            plot(f, contest, &lines)?;
            writeln!(f, "</g>")?;
        }
        writeln!(f, "</svg>")
    }
}

fn down(line: usize) -> f64 {
    TOP + LINE * (line as f64 + 0.5)
}

fn heading(f: &mut Formatter<'_>, contest: &Contest) -> fmt::Result {
    let device = contest.device;
    label(f, [0.0, 48.0], "start", "strong", &format!("{}: {}", device.name, device.adapter))?;
    let mut x = 0.0;
    for peer in &contest.peers {
        let name = peer.driver.rsplit_once(' ').map_or(&*peer.driver, |(name, _version)| name);
        mark(f, [x + 5.0, 63.0], &peer.name)?;
        label(f, [x + 14.0, 67.0], "start", "", name)?;
        x += 30.0 + 6.5 * name.chars().count() as f64;
    }
    label(f, [EVEN * TICK - 8.0, 89.0], "end", "alarm", "← Situ is slower")?;
    label(f, [EVEN * TICK + 8.0, 89.0], "start", "", "Situ is faster →")
}

fn plot(f: &mut Formatter<'_>, contest: &Contest, lines: &[Line]) -> fmt::Result {
    let (even, height) = (EVEN * TICK, LINE * lines.len() as f64);
    writeln!(f, r#"<path d="M0 {TOP}h{even}v{height}H0z" style="fill: var(--loss)"/>"#)?;
    let rule = |f: &mut Formatter<'_>, path: String, colour: &str| {
        writeln!(f, r#"<path d="{path}" style="stroke: var(--{colour})"/>"#)
    };
    for (index, text) in TICKS.into_iter().enumerate() {
        let x = TICK * index as f64;
        label(f, [x, TOP - 6.0], "middle", "", text)?;
        rule(f, format!("M{x} {TOP}v{height}"), if x == even { "ink" } else { "faint" })?;
    }
    for (index, line) in lines.iter().enumerate().filter(|(_, line)| **line != Line::Gap) {
        rule(f, format!("M0 {}h{PLOT}", down(index)), "faint")?;
        for peer in &contest.peers {
            let speed = match *line {
                Line::Workload(name) => contest.speed(name, &peer.name),
                Line::Mean(set, _) => contest.mean_speed(set, &peer.name).map(|(mean, _)| mean),
                Line::Gap => None,
            };
            let Some(speed) = speed else { continue };
            mark(f, [(even + TICK * speed.log2()).clamp(0.0, PLOT), down(index)], &peer.name)?;
        }
    }
    Ok(())
}

fn mark(f: &mut Formatter<'_>, [x, y]: [f64; 2], peer: &str) -> fmt::Result {
    let index = MARKS.iter().position(|(engine, _)| peer.starts_with(engine)).unwrap_or(0);
    let shape = MARKS[index].1;
    writeln!(f, r#"<path d="M{x:.1} {y}{shape}" style="fill: var(--{index})" opacity=".9"/>"#)
}

fn label(
    f: &mut Formatter<'_>,
    [x, y]: [f64; 2],
    anchor: &str,
    class: &str,
    text: &str,
) -> fmt::Result {
    let text = Text(text);
    writeln!(f, r#"<text x="{x}" y="{y}" text-anchor="{anchor}" class="{class}">{text}</text>"#)
}
