//! The loss curve, as an SVG picture.

use std::path::Path;

use anyhow::Result;
use plotters::prelude::*;

const INK: RGBColor = RGBColor(31, 96, 176);

/// Draws each step's loss, on a logarithmic scale.
pub fn losses(path: &Path, losses: &[f32]) -> Result<()> {
    let least = losses.iter().fold(1.0, |least, loss| loss.min(least)).max(1e-6);
    let most = losses.iter().fold(1.0, |most, loss| loss.max(most));

    let picture = SVGBackend::new(path, (800, 450)).into_drawing_area();
    picture.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&picture)
        .caption("Training loss on the digits", ("sans-serif", 24))
        .margin(20)
        .x_label_area_size(45)
        .y_label_area_size(65)
        .build_cartesian_2d(0..losses.len(), (least / 1.5..most * 1.5).log_scale())?;
    chart
        .configure_mesh()
        .light_line_style(TRANSPARENT)
        .label_style(("sans-serif", 16))
        .x_desc("step")
        .y_desc("cross-entropy")
        .draw()?;
    chart.draw_series(LineSeries::new(losses.iter().copied().enumerate(), INK))?;
    Ok(picture.present()?)
}
