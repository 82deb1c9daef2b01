//! `shorthop qr`: a link's QR code, in the terminal or as a file.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::{Context, bail};

use super::links::LinkArg;
use super::remote::ServerFlags;
use crate::api::QrImage;
use crate::app::UsageError;
use crate::client::Client;
use crate::sys::terminal::printable;
use crate::wire::LinkView;

/// Black on white whatever the terminal's own colours, as some readers fail on an inverted code.
const BLACK_ON_WHITE: &str = "\x1b[38;5;16;48;5;231m";
const RESET: &str = "\x1b[0m";

#[derive(clap::Args)]
#[command(after_help = "Examples:
  shorthop qr sale
  shorthop qr sale --output sale.png
  shorthop qr sale --format svg > sale.svg")]
pub struct Args {
    #[command(flatten)]
    link: LinkArg,
    /// Write it to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// [default: by the file's ending; text on a terminal; otherwise svg]
    #[arg(long, value_enum)]
    format: Option<QrFormat>,
    #[command(flatten)]
    remote: ServerFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum QrFormat {
    Svg,
    Png,
    Text,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let on_terminal = args.output.is_none() && io::stdout().is_terminal();
    let extension =
        args.output.as_ref().and_then(|file| Some(file.extension()?.to_ascii_lowercase()));
    let format = match (args.format, extension.as_ref().map(|text| text.as_encoded_bytes())) {
        (Some(format), _) => format,
        (None, None) if on_terminal => QrFormat::Text,
        (None, None | Some(b"svg")) => QrFormat::Svg,
        (None, Some(b"png")) => QrFormat::Png,
        (None, Some(b"txt")) => QrFormat::Text,
        _ => bail!(UsageError("end the file in .svg, .png or .txt, or add --format".into())),
    };
    if on_terminal && matches!(format, QrFormat::Png) {
        return Err(UsageError("a terminal cannot show a PNG: add --output FILE".into()).into());
    }
    let client = args.remote.connect()?;
    let image = |name| args.link.request(&client, "GET", "/qr").query("format", name).read_bytes();
    let bytes = match format {
        QrFormat::Svg => image("svg")?,
        QrFormat::Png => image("png")?,
        QrFormat::Text => text(&client, &args.link, on_terminal)?.into_bytes(),
    };
    match args.output {
        Some(file) => {
            std::fs::write(&file, bytes).with_context(|| format!("cannot write {}", file.display()))
        }
        None => Ok(io::stdout().write_all(&bytes).and_then(|()| io::stdout().flush())?),
    }
}

/// Draws the code with two rows of modules to a line, which makes each module about square.
fn text(client: &Client, link: &LinkArg, coloured: bool) -> anyhow::Result<String> {
    let LinkView { short_url, .. } = link.request(client, "GET", "").read_json()?;
    let symbol = QrImage::of(&short_url).map_err(anyhow::Error::msg)?;
    let (start, end) = if coloured { (BLACK_ON_WHITE, RESET) } else { ("", "") };
    let mut text = String::new();
    for y in (0..symbol.side()).step_by(2) {
        let block = |x| match (symbol.is_dark(x, y), symbol.is_dark(x, y + 1)) {
            (true, true) => '█',
            (true, false) => '▀',
            (false, true) => '▄',
            (false, false) => ' ',
        };
        text += &format!("{start}{}{end}\n", (0..symbol.side()).map(block).collect::<String>());
    }
    Ok(text + &printable(&short_url) + "\n")
}
