//! A bar chart as SVG: groups of bars, each group on a scale of its own.

use crate::report::Cell;

const WIDTH: usize = 720;
const LINE: usize = 24;
const BAR_START: usize = 100;
const BAR_MAX: f64 = 520.0;

pub struct Group {
    pub title: &'static str,
    pub bars: Vec<(&'static str, f64)>,
}

pub fn svg(title: &str, groups: &[Group]) -> String {
    let mut lines =
        vec![format!(r#"<text x="16" font-size="16" font-weight="bold">{title}</text>"#)];
    for Group { title, bars } in groups {
        lines.extend([String::new(), format!(r#"<text x="16" font-weight="bold">{title}</text>"#)]);
        let longest = bars.iter().map(|bar| bar.1).fold(0.0, f64::max);
        lines.extend(bars.iter().map(|&(name, value)| bar(name, value, longest)));
    }
    let height = (lines.len() + 1) * LINE;
    let place = |(line, number): (&String, usize)| {
        format!("<g transform=\"translate(0 {})\">{line}</g>\n", number * LINE)
    };
    let body: String =
        lines.iter().zip(1..).filter(|(line, _)| !line.is_empty()).map(place).collect();
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{WIDTH}\" height=\"{height}\" font-family=\"sans-serif\" font-size=\"13\">\n\
         <title>{title}</title>\n<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{body}</svg>\n"
    )
}

fn bar(name: &str, value: f64, longest: f64) -> String {
    let (width, label) = ((value / longest * BAR_MAX) as usize, Cell::from(value).text());
    let colour = if name == "Shorthop" { "#0b6bcb" } else { "#a9b2bc" };
    format!(
        r#"<text x="16">{name}</text><rect x="{BAR_START}" y="-14" width="{width}" height="18" fill="{colour}"/><text x="{}">{label}</text>"#,
        BAR_START + width + 8
    )
}
