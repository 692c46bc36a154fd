//! The rows below a shader's own: its passes, where it is wrong, and what to beware of.

use std::fmt::{self, Formatter};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Text, bar};
use crate::{Findings, duration};

/// `length` is that of the shader's bar, which its passes share.
pub fn write(f: &mut Formatter<'_>, findings: &Findings, length: f64, colour: &str) -> fmt::Result {
    const BELOW: &str = "<tr><td colspan=2><td colspan=6 class=text>";
    for pass in &findings.passes {
        let percent = findings.percent(pass);
        writeln!(
            f,
            "<tr class=\"pass {colour}\"><td class=text>{}<td>{}<td class=number>{}\
             <td class=number>{percent:.0}%",
            Text(&pass.label()),
            bar(length * percent / 100.0),
            duration(pass.seconds),
        )?;
    }
    if let Some(png) = &findings.difference {
        writeln!(
            f,
            "{BELOW}<img alt=\"Where the results differ\" src=\"data:image/png;base64,{}\">\
             <small>Red differs; grey is the other result.</small>",
            BASE64_STANDARD.encode(png)
        )?;
    }
    for warning in &findings.warnings {
        writeln!(f, "{BELOW}<small><span class=failed>Warning:</span> {}</small>", Text(warning))?;
    }
    match (findings.portable, findings.obstacles.join("; ")) {
        (_, why) if !why.is_empty() => {
            writeln!(f, "{BELOW}<small>Not portable: {}</small>", Text(&why))
        }
        (Some(true), _) => writeln!(f, "{BELOW}<small>Portable</small>"),
        _ => Ok(()),
    }
}
