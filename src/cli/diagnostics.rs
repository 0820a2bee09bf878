//! `tracing`, to stderr and, when nobody is watching, to a file. No secret gets through.

use std::io::Write;
use std::path::PathBuf;
use std::sync::OnceLock;

use tracing::{Level, Metadata};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use super::Context;
use crate::error::{Context as _, Error, Result};
use crate::paths;
use crate::secrets::redact;

/// At this size the file becomes `runner.log.old`.
const MAX_FILE_BYTES: u64 = 4 << 20;
/// For the error that ends a command, which stderr gets in another form.
const FINAL: &str = "runner::exit";

static FILE: OnceLock<PathBuf> = OnceLock::new();

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum Format {
    Text,
    Json,
}

pub(super) fn start(context: &Context) -> Result<()> {
    let level = [Level::WARN, Level::INFO, Level::DEBUG]
        .get(usize::from(context.verbose))
        .copied()
        .unwrap_or(Level::TRACE);
    let shown = match std::env::var("RUNNER_LOG") {
        Ok(filter) if !filter.is_empty() => {
            filter.parse().context(|| "RUNNER_LOG is not a valid filter")?
        }
        _ => Targets::new().with_target("runner", level),
    };
    // The file gets each run's start and end, whatever stderr gets.
    let wanted = if shown.would_enable("runner", &Level::INFO) {
        shown.clone()
    } else {
        shown.clone().with_target("runner", Level::INFO)
    };
    let builder = tracing_subscriber::fmt()
        .with_max_level(Level::TRACE)
        .with_target(false)
        .with_writer(Destinations(shown));
    match context.log_format {
        Format::Text => builder.finish().with(wanted).init(),
        Format::Json => builder.json().flatten_event(true).finish().with(wanted).init(),
    }
    Ok(())
}

pub(super) fn also_write_to(file: PathBuf) {
    FILE.get_or_init(|| file);
}

/// Put the error that ends the command in the file too.
pub(super) fn keep(error: &Error) {
    tracing::error!(target: FINAL, "{error}");
}

struct Destinations(Targets);

struct Line {
    to_stderr: bool,
}

impl MakeWriter<'_> for Destinations {
    type Writer = Line;

    fn make_writer(&self) -> Line {
        Line { to_stderr: true }
    }

    fn make_writer_for(&self, event: &Metadata<'_>) -> Line {
        Line {
            to_stderr: event.target() != FINAL
                && self.0.would_enable(event.target(), event.level()),
        }
    }
}

impl Write for Line {
    /// Each event arrives whole. One that cannot be written is dropped: there is nowhere to say so.
    fn write(&mut self, event: &[u8]) -> std::io::Result<usize> {
        let text = String::from_utf8_lossy(event);
        let text = redact(&text);
        if self.to_stderr {
            std::io::stderr().write_all(text.as_bytes()).ok();
        }
        if let Some(path) = FILE.get() {
            if path.metadata().is_ok_and(|file| file.len() > MAX_FILE_BYTES) {
                std::fs::rename(path, path.with_extension("log.old")).ok();
            }
            paths::open_private(path).map(|mut file| file.write_all(text.as_bytes())).ok();
        }
        Ok(event.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
