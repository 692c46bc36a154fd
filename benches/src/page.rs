//! The generated part of a page of the manual: a chart, and a table for each device.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use situ_bench::{Hardware, Results, Row, Text, duration, figure, share};

use crate::chart::Chart;
use crate::contest::{BARE, Contest, Set};

const BEGIN: &str = "<!-- peers: begin -->";
const END: &str = "<!-- peers: end -->";

/// A Markdown file with a place for a run's figures. Its chart is the SVG file of the same name.
pub struct Page(PathBuf);

impl Page {
    /// Fails if the file has no such place, so that a run is not wasted.
    pub fn at(path: &Path) -> Result<Page> {
        let page = Page(path.into());
        page.with("").map(|_| page)
    }

    /// Puts the figures in their place, and leaves the rest of the file as it is.
    pub fn write(&self, results: &Results) -> Result<()> {
        let mut contests = Contest::all(results);
        // It is a yardstick for two rows, and no engine.
        contests.iter_mut().for_each(|contest| contest.peers.retain(|peer| peer.name != BARE));
        let chart = self.0.with_extension("svg");
        let link = chart.file_name().unwrap_or_default().display();
        let tables: String = contests.iter().map(table).collect();
        let text = self.with(&format!(
            "![How many times as fast as each peer Situ is](<{link}>)\n\n\
             Beside a peer's time is how many times as fast Situ is. Its losses are **bold**.\n\
             {tables}"
        ))?;
        for (path, text) in [(&chart, Chart(&contests).to_string()), (&self.0, text)] {
            fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(())
    }

    fn with(&self, figures: &str) -> Result<String> {
        let name = self.0.display();
        let text = fs::read_to_string(&self.0).with_context(|| format!("cannot read {name}"))?;
        let ends =
            text.split_once(BEGIN).and_then(|(head, rest)| Some((head, rest.split_once(END)?.1)));
        let (head, tail) = ends.with_context(|| format!("{name} needs {BEGIN} and then {END}"))?;
        Ok(format!("{head}{BEGIN}\n\n{figures}\n{END}{tail}"))
    }
}

fn table(contest: &Contest) -> String {
    let line = |head: [&str; 3], cell: &dyn Fn(&Hardware) -> String| {
        let cells: String = contest.peers.iter().map(|peer| format!(" {} |", cell(peer))).collect();
        format!("| {} |{cells}\n", head.join(" | "))
    };
    let device = contest.device;
    let ceiling = |per_second: Option<f64>| per_second.map_or("?".into(), |x| figure(x * 1e-9));
    let mut text = format!(
        "\nOn `{}`: {}. Its ceilings are {} GB/s and {} GFLOP/s.\n\n",
        device.name,
        Text(&device.description()),
        ceiling(device.peak_bytes_per_second),
        ceiling(device.peak_flops_per_second),
    );
    text += &line(["Workload", "Situ", "Of the ceiling"], &|peer| Text(&peer.driver).to_string());
    text += &line(["---", "--:", "--:"], &|_| "--:".into());
    for set in Set::ALL {
        for row in contest.rows(set) {
            let (name, share) = (format!("`{}`", row.name), share(contest.results, row));
            text += &line([&name, &time(row), share.trim()], &|peer| {
                let time = contest.row(&row.name, &peer.name).map(time).unwrap_or_default();
                match contest.speed(&row.name, &peer.name) {
                    Some(speed) => marked(speed, format!("{time}, {}×", figure(speed))),
                    None => time,
                }
            });
        }
        let Some(name) = set.mean_name().filter(|_| contest.rows(set).count() > 1) else {
            continue;
        };
        text += &line([&format!("*Geometric mean, {name}*"), "", ""], &|peer| {
            let mean = contest.mean_speed(set, &peer.name);
            mean.map(|(mean, _)| marked(mean, format!("*{}×*", figure(mean)))).unwrap_or_default()
        });
    }
    text
}

fn time(row: &Row) -> String {
    row.seconds.map_or("failed".into(), |time| duration(time.median))
}

fn marked(speed: f64, text: String) -> String {
    if speed < 1.0 { format!("**{text}**") } else { text }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::contest::{TORCH_CPU, run_of};

    #[test]
    fn a_run_replaces_only_the_last_one_and_shows_its_losses() -> Result<()> {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("speed.md");
        fs::write(&path, format!("Before\n{END}\n{BEGIN}\n"))?;
        assert!(Page::at(&path).is_err());

        fs::write(&path, format!("Before\n{BEGIN}\nstale\n{END}\nAfter\n"))?;
        let times = [("bmm", 8.0), ("gemv", 1.0)];
        let rows = times.map(|(name, time)| [(name, "cpu", 2.0), (name, TORCH_CPU, time)]);
        Page::at(&path)?.write(&run_of(rows.as_flattened()))?;
        let text = fs::read_to_string(&path)?;
        assert!(
            text.starts_with("Before\n") && text.ends_with("After\n") && !text.contains("stale")
        );
        for cell in ["| 8.00 s, 4.00× |", "| **1.00 s, 0.500×** |", "| *1.41×* |"] {
            assert!(text.contains(cell), "{text}");
        }
        assert!(fs::read_to_string(path.with_extension("svg"))?.contains(">gemv<"));
        Ok(())
    }
}
