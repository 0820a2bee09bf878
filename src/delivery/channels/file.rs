//! A file, at a path that the report has no say in.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::future::LocalBoxFuture;

use super::{Channel, Letter, Sent};
use crate::delivery::text::inert_markdown;
use crate::error::{Context, Error, Result};
use crate::paths::{self, Access};
use crate::record::Topic;
use crate::workspace::{self, Label};

pub(super) struct File<'a> {
    pub root: &'a Path,
    pub path: &'a str,
    pub replace: bool,
}

impl File<'_> {
    fn place(&self, letter: &Letter) -> Result<PathBuf> {
        // A task's id may lead into a folder. Its name, which a model may have chosen, may not.
        let mut label: Label = letter.label.clone();
        label.task.name = label.task.name.replace('/', "-").trim_start_matches(['.', '~']).into();
        let portable =
            |value: &str| value.replace(|c: char| c.is_control() || "\\:*?\"<>|".contains(c), "-");
        let written = letter.engine().encoding(portable).render(self.path, &label);
        let path = paths::resolve(&paths::expand(
            self.root,
            &written.map_err(|fault| Error::new(fault.message))?,
        ))?;
        if path.strip_prefix(self.root).is_ok_and(workspace::is_definition) {
            let error =
                Error::new(format!("{} is among the workspace's definitions", path.display()));
            return Err(error.hint("choose another `path`"));
        }
        Ok(path)
    }

    fn write(&self, text: &str, letter: &Letter) -> Result<()> {
        let path = self.place(letter)?;
        let is_markdown = path
            .extension()
            .is_some_and(|it| ["md", "markdown"].iter().any(|name| it.eq_ignore_ascii_case(name)));
        let text = if is_markdown { inert_markdown(text) } else { text.to_owned() } + "\n";
        let failed = || format!("cannot write {}", path.display());
        std::fs::create_dir_all(path.parent().unwrap_or(self.root)).context(failed)?;
        // An alert must not take the place of the last good report.
        if !path.exists() || (self.replace && letter.message.topic == Topic::Report) {
            return paths::write_atomic(&path, text.as_bytes(), Access::Shared);
        }
        let gap = if is_markdown { "\n" } else { "" };
        let mut file = std::fs::OpenOptions::new().append(true).open(&path).context(failed)?;
        file.write_all(format!("{gap}{text}").as_bytes())
            .and_then(|()| file.sync_data())
            .context(failed)
    }
}

impl Channel for File<'_> {
    fn send<'a>(&'a self, text: &'a str, letter: &'a Letter) -> LocalBoxFuture<'a, Sent> {
        Box::pin(async move { Ok(self.write(text, letter).map(|()| Duration::ZERO)?) })
    }
}
