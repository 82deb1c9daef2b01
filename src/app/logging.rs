//! The server's log on standard error: one line an event, as text or JSON.

use std::io::{self, Write};

use tracing::{Level, Metadata};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::prelude::*;

use super::settings::{LogFormat, LogLevel, LogSettings};
use crate::sys::terminal::steers_terminal;

pub fn start(settings: &LogSettings) {
    let level = match settings.log_level {
        LogLevel::Error => Level::ERROR,
        LogLevel::Warn => Level::WARN,
        LogLevel::Info => Level::INFO,
        LogLevel::Debug => Level::DEBUG,
    };
    // The audit log is written at every log level.
    let filter = Targets::new().with_default(level).with_target("audit", Level::INFO);
    // Any client can make these crates warn, as often as it likes.
    let of_protocols = if level == Level::DEBUG { LevelFilter::INFO } else { LevelFilter::OFF };
    let filter = filter.with_targets(["h2", "quinn_proto"].map(|target| (target, of_protocols)));
    let journal = is_journal();
    let lines = tracing_subscriber::fmt::layer().with_writer(Stderr { journal });
    let lines = lines.log_internal_errors(false).with_ansi(false);
    let lines = match settings.log_format {
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
        LogFormat::Text if journal => lines.without_time().boxed(),
        LogFormat::Text => lines.boxed(),
    };
    let _ = tracing::subscriber::set_global_default(
        tracing_subscriber::registry().with(lines).with(filter),
    );
}

/// Whether standard error leads to journald, which adds the time and wants a priority.
fn is_journal() -> bool {
    let ours =
        rustix::fs::fstat(io::stderr()).map(|file| format!("{}:{}", file.st_dev, file.st_ino));
    ours.is_ok_and(|ours| std::env::var("JOURNAL_STREAM") == Ok(ours))
}

struct Stderr {
    journal: bool,
}

impl MakeWriter<'_> for Stderr {
    type Writer = LineWriter;

    fn make_writer(&self) -> LineWriter {
        LineWriter { priority: "" }
    }

    fn make_writer_for(&self, event: &Metadata) -> LineWriter {
        let priority = match *event.level() {
            _ if !self.journal => "",
            Level::ERROR => "<3>",
            Level::WARN => "<4>",
            Level::INFO => "<6>",
            _ => "<7>",
        };
        LineWriter { priority }
    }
}

/// Writes one event, which it must be given whole, as one line.
struct LineWriter {
    priority: &'static str,
}

impl Write for LineWriter {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let line = format!("{}{}\n", self.priority, one_line(&String::from_utf8_lossy(event)));
        io::stderr().write_all(line.as_bytes()).map(|()| event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Escapes whatever could start a new line or steer a terminal, in a way that is also valid in JSON.
/// Doing it here means that no caller has to remember to.
fn one_line(event: &str) -> String {
    let mut line = String::with_capacity(event.len());
    for character in event.strip_suffix('\n').unwrap_or(event).chars() {
        match steers_terminal(character) {
            true => line.push_str(&format!("\\u{:04x}", u32::from(character))),
            false => line.push(character),
        }
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_value_can_start_a_line() {
        assert_eq!(one_line("é\nINFO b\u{1b}[2J\u{2028}\n"), r"é\u000aINFO b\u001b[2J\u2028");
    }
}
