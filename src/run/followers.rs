//! Starting the tasks that follow another. Each is a process of its own, which claims its turn in the database.

use std::process::{Child, Command, Stdio};

use crate::calendar;
use crate::error::{Context, Result};
use crate::store::Store;

/// Start the followers whose turn has come: those of one execution, or all. One that is running takes its next turn by itself.
pub(crate) fn start_followers(
    store: &Store,
    of: Option<&str>,
    mut may_start: impl FnMut(&str) -> bool,
) -> Result<Vec<(String, Child)>> {
    let start = |task: String| {
        let mut command = Command::new(crate::process::stable_program()?);
        command.arg("--state").arg(store.folder.path()).args(["exec", "--scheduled", "--", &task]);
        let child = crate::process::without_window(&mut command)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .spawn();
        let child = child.context(|| format!("cannot start task `{task}`"))?;
        Ok((task, child))
    };
    store
        .waiting_followers(of, calendar::now())?
        .into_iter()
        .filter(|task| may_start(task))
        .map(start)
        .collect()
}

/// A scheduler kills the children of a job that ends, so whoever starts followers stays for them.
pub(crate) fn wait_for(followers: Vec<(String, Child)>) {
    followers.into_iter().for_each(|(_, mut child)| drop(child.wait()));
}
