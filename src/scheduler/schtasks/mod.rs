//! Windows Task Scheduler. Its messages are localised, so only exit codes and XML are read.

mod command_line;
mod meaning;
mod xml;

use std::path::{Path, PathBuf};
use std::process::Command;

pub(crate) use self::command_line::unescape_arguments;
use super::{Concern, Deferred, Entry, File, Installed, Scheduler, Site, write_files};
use crate::error::{Context, Error, Result};
use crate::process;

/// A build of `src/bin/runnerw.rs`, which starts the runner beside it without a console window.
const LAUNCHER: &str = "runnerw.exe";

pub(super) struct Schtasks<'a>(pub &'a Site);

impl Scheduler for Schtasks<'_> {
    fn render(&self, entry: &Entry) -> Result<Vec<File>> {
        // schtasks reads nothing but UTF-16LE with a BOM.
        let bytes = format!("\u{feff}{}", self.xml(entry)?)
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        Ok(vec![File { name: format!("{}.xml", entry.job.key()), bytes }])
    }

    fn list(&self) -> Result<Installed> {
        let printed = schtasks(&["/Query", "/XML"])?;
        let (text, ..) = encoding_rs::UTF_8.decode(&printed);
        let folder = self.task_name("");
        // The output is one document after another, each with its own declaration.
        let documents = text
            .split_inclusive("</Task>")
            .filter_map(|piece| Some(&piece[piece.find("<Task ")?..]));
        let own = |document: &str| {
            let uri = document.split_once("<URI>")?.1.split_once("</URI>")?.0;
            Some((uri.strip_prefix(&folder)?.to_owned(), document.to_owned()))
        };
        Ok(documents.filter_map(own).collect())
    }

    fn matches(&self, entry: &Entry, installed: &str) -> Result<bool> {
        Ok(meaning::same(&self.xml(entry)?, installed))
    }

    fn install(&self, entries: &[&Entry]) -> Result<Deferred> {
        let scratch =
            tempfile::tempdir_in(self.0.state.path()).context(|| "cannot make a scratch folder")?;
        let meter = process::Meter::new("Writing entries", entries.len());
        for (done, entry) in entries.iter().enumerate() {
            meter.show(done);
            let files = self.render(entry)?;
            write_files(scratch.path(), &files)?;
            let path = scratch.path().join(&files[0].name);
            schtasks(&[
                "/Create",
                "/TN",
                &self.task_name(&entry.job.key()),
                "/XML",
                &path.to_string_lossy(),
                "/F",
            ])?;
        }
        Ok(Deferred::new())
    }

    fn remove(&self, keys: &[&str]) -> Result<Deferred> {
        let meter = process::Meter::new("Removing entries", keys.len());
        keys.iter().enumerate().try_for_each(|(done, key)| {
            meter.show(done);
            schtasks(&["/Delete", "/TN", &self.task_name(key), "/F"]).map(drop)
        })?;
        Ok(Deferred::new())
    }

    fn start(&self, entry: &Entry) -> Result<()> {
        schtasks(&["/Run", "/TN", &self.task_name(&entry.job.key())]).map(drop)
    }

    fn concern(&self) -> Option<Concern> {
        let error = Error::new(format!(
            "there is no {LAUNCHER} beside runner.exe, so each run opens a console window"
        ));
        (cfg!(windows) && self.launcher().is_none())
            .then(|| Concern::Caveat(error.hint("copy it there, and apply again")))
    }
}

impl Schtasks<'_> {
    fn task_name(&self, key: &str) -> String {
        format!(r"\runner\{}\{key}", self.0.owner())
    }

    fn launcher(&self) -> Option<PathBuf> {
        // Not `with_file_name`: a Windows path may be rendered on another OS.
        let program = self.0.program.to_str()?;
        let folder = &program[..program.rfind(['/', '\\'])? + 1];
        // Where the program is not on this machine either, the entry is for another.
        let launcher = PathBuf::from(format!("{folder}{LAUNCHER}"));
        (program[folder.len()..].eq_ignore_ascii_case("runner.exe")
            && (launcher.exists() || !self.0.program.exists()))
        .then_some(launcher)
    }

    fn xml(&self, entry: &Entry) -> Result<String> {
        let words = self.0.words(&entry.job)?;
        let program =
            self.launcher().as_deref().and_then(Path::to_str).unwrap_or(&words[0]).to_owned();
        if command_line::would_expand(&program) {
            return Err(Error::new(format!(
                "Task Scheduler would read a variable into `{program}`"
            ))
            .hint("install runner in a folder whose path has no pair of `%`"));
        }
        Ok(xml::task(
            self.0,
            entry,
            &self.task_name(&entry.job.key()),
            &program,
            &command_line::join(&words[1..]),
        ))
    }
}

fn schtasks(arguments: &[&str]) -> Result<Vec<u8>> {
    process::succeed(Command::new("schtasks").args(arguments), &[])
}
