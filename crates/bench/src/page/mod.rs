//! Results as one HTML page, which loads nothing and has no script.

mod findings;
mod roofline;

use std::fmt::{self, Display, Formatter, Write};

use crate::{Change, Hardware, Results, Row, duration, figure, share, spread};

/// How many colours the style sheet has.
const COLOURS: usize = 6;

/// Text that a browser shows as it is, in an element or a quoted attribute.
pub struct Text<'a>(pub &'a str);

impl Display for Text<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c {
            '&' | '<' | '>' | '"' | '\'' => write!(f, "&#{};", u32::from(c)),
            // These would reorder the figures beside the name.
            '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => c.escape_default().fmt(f),
            _ if c.is_control() => c.escape_default().fmt(f),
            _ => f.write_char(c),
        })
    }
}

struct Page<'a> {
    run: &'a Results,
    changes: &'a [Change<'a>],
}

impl Results {
    /// The page, with any changes since a baseline.
    pub fn page(&self, changes: &[Change]) -> String {
        Page { run: self, changes }.to_string()
    }
}

impl Display for Page<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (style, version) = (include_str!("style.css"), Text(&self.run.situ));
        writeln!(
            f,
            "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n\
             <meta http-equiv=Content-Security-Policy \
             content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\">\n\
             <meta name=viewport content=\"width=device-width\">\n\
             <title>Situ benchmark</title>\n<style>\n{style}</style>\n\
             <h1>Situ benchmark</h1>\n<p>Situ {version}. A wrong result has no time.</p>"
        )?;
        self.devices(f)?;
        self.times(f)?;
        self.shares(f)?;
        for device in &self.run.devices {
            let Some(chart) = roofline::Roofline::of(self.run, device) else { continue };
            writeln!(
                f,
                "<h2>Roofline of {}</h2>\n<p>Under the slope, memory is the limit; under the flat \
                 part, arithmetic. Data that stays in a cache can pass the slope.</p>\n\
                 <section class={}>{chart}</section>",
                Text(&device.name),
                self.colour(&device.name)
            )?;
        }
        Ok(())
    }
}

impl Page<'_> {
    fn colour(&self, device: &str) -> String {
        let index = self.run.devices.iter().position(|known| known.name == device);
        format!("c{}", index.unwrap_or(0) % COLOURS)
    }

    fn devices(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let giga = |peak: Option<f64>| peak.map(|peak| figure(peak * 1e-9)).unwrap_or_default();
        writeln!(
            f,
            "<section><table><tr><th>Device<th>Hardware<th class=number>Copy, GB/s\
             <th class=number>Multiply-adds, GFLOP/s<tbody>"
        )?;
        for device @ Hardware { name, .. } in &self.run.devices {
            writeln!(
                f,
                "<tr class={}><td><span class=key></span> {}<td class=text>{}\
                 <td class=number>{}<td class=number>{}",
                self.colour(name),
                Text(name),
                Text(&device.description()),
                giga(device.peak_bytes_per_second),
                giga(device.peak_flops_per_second),
            )?;
        }
        writeln!(f, "</table></section>")
    }

    fn times(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let has_rivals = self.run.ranked || self.run.groups().any(|rows| rows.len() > 1);
        let scale = match has_rivals {
            true => "Bars compare the rows of one group",
            false => "Bars are on a logarithmic scale",
        };
        let baseline = if self.changes.is_empty() { "" } else { "<th>Against the baseline" };
        writeln!(
            f,
            "<h2>Time of one run</h2>\n<p>{scale}, and shorter is faster. The spread is half the \
             distance between the quartiles.</p>\n<section><table><tr><th>Name<th>Device<th>\
             <th class=number>Median<th class=number>Spread<th class=number>Rate<th>{baseline}"
        )?;
        let medians = |rows: &[Row]| {
            rows.iter().filter_map(|row| Some(row.seconds?.median)).collect::<Vec<_>>()
        };
        let all = medians(&self.run.results);
        let floor = all.iter().copied().fold(f64::INFINITY, f64::min) / 2.0;
        let longest = |times: &[f64]| times.iter().copied().fold(0.0, f64::max);
        for rows in self.run.groups() {
            writeln!(f, "<tbody>")?;
            for (index, row) in rows.iter().enumerate() {
                self.names(f, row, index == 0)?;
                let (Some(time), Some(rate)) = (row.seconds, row.rate()) else {
                    match (&row.error, row.checked) {
                        (Some(error), _) => {
                            writeln!(f, "<td colspan=6 class=\"text failed\">{}", Text(error))
                        }
                        (None, true) => writeln!(f, "<td colspan=6>checked, and not timed"),
                        (None, false) => writeln!(f, "<td colspan=6>neither checked nor timed"),
                    }?;
                    findings::write(f, &row.findings, 0.0, &self.colour(&row.device))?;
                    continue;
                };
                let length = match has_rivals {
                    true => time.median / longest(&medians(rows)),
                    false => (time.median / floor).ln() / (longest(&all) / floor).ln(),
                };
                let (median, spread, rate) = (duration(time.median), spread(time), figure(rate));
                write!(
                    f,
                    "{}<td class=number>{median}<td class=number><small>{spread}</small>\
                     <td class=number>{rate}<td>{}{}",
                    bar(length),
                    Text(&row.work.unit),
                    if row.checked { "" } else { " <small class=failed>not checked</small>" }
                )?;
                if let Some(change) = self.changes.iter().find(|change| change.row == row) {
                    write!(f, "<td class={:?}>{}", change.verdict(), change.summary())?;
                }
                writeln!(f)?;
                findings::write(f, &row.findings, length, &self.colour(&row.device))?;
            }
        }
        writeln!(f, "</table></section>")
    }

    fn shares(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let has_share = |row: &&Row| self.run.share_of_ceiling(row).is_some();
        let is_shown =
            |row: &&Row| has_share(row) && !crate::workloads::peaks::is_ceiling(&row.name);
        if !self.run.results.iter().any(|row| is_shown(&row)) {
            return Ok(());
        }
        writeln!(
            f,
            "<h2>Share of the ceiling</h2>\n<p>The least time that the device's measured bandwidth \
             and arithmetic allow, over the time taken. A full bar is 100%.</p>\n<section><table>"
        )?;
        for rows in self.run.groups().filter(|rows| rows.iter().any(|row| is_shown(&row))) {
            writeln!(f, "<tbody>")?;
            for (index, row) in rows.iter().filter(is_shown).enumerate() {
                self.names(f, row, index == 0)?;
                let length = self.run.share_of_ceiling(row).map_or(0.0, |(share, _)| share);
                writeln!(f, "{}<td class=track>{}", bar(length), share(self.run, row).trim())?;
            }
        }
        writeln!(f, "</table></section>")
    }

    /// Opens a row of a table. What a group has in common is said only in its first.
    fn names(&self, f: &mut Formatter<'_>, row: &Row, is_first: bool) -> fmt::Result {
        let (name, shape) = match (self.run.ranked, is_first) {
            (true, true) => {
                writeln!(f, "<tr><td colspan=2 class=text><small>{}</small>", Text(&row.shape))?;
                (&*row.name, "")
            }
            (true, false) => (&*row.name, ""),
            (false, true) => (&*row.name, &*row.shape),
            (false, false) => ("", ""),
        };
        let (name, shape) = (Text(name), Text(shape));
        let (colour, device) = (self.colour(&row.device), Text(&row.device));
        write!(f, "<tr class={colour}><td class=text>{name} <small>{shape}</small><td>{device}")
    }
}

fn bar(length: f64) -> String {
    let percent = 100.0 * length.min(1.0);
    format!("<td class=track><div class=bar style=\"width: {percent:.1}%\"></div>")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_stays_text() {
        let mut results =
            Results::from_json(include_str!("../../fixtures/results-1.json")).unwrap();
        let hostile = || "<x-y a=\"'>&\u{202e}".to_string();
        let device = &mut results.devices[0];
        (device.name, device.adapter, device.driver) = (hostile(), hostile(), hostile());
        for row in &mut results.results {
            (row.name, row.shape, row.device) = (hostile(), hostile(), hostile());
            (row.work.unit, row.error) = (hostile(), Some(hostile()));
            (row.findings.warnings, row.findings.obstacles) = (vec![hostile()], vec![hostile()]);
            row.findings.passes =
                vec![crate::Pass { name: hostile(), dispatches: 2, seconds: 0.0 }];
        }
        results.situ = hostile();
        results.ranked = true;
        assert!(!results.page(&[]).contains("<x-y"));
        results.ranked = false;
        let page = results.page(&results.changes_since(&results));
        assert!(page.contains("<svg") && page.contains("within the noise"), "{page}");
        assert!(page.contains(r"&#60;x-y a=&#34;&#39;&#62;&#38;\u{202e}"), "{page}");
        assert!(!page.contains("<x-y") && !page.contains('\u{202e}') && !page.contains("NaN"));
    }
}
