//! Starting the tasks that follow another. Each is a process of its own, which claims its turn in the database.

use std::process::{Child, Command, Stdio};

use super::{Request, exec};
use crate::error::{Context, Result};
use crate::record::{Execution, Reason};
use crate::scheduler::{self, Job, Site};
use crate::store::Store;
use crate::workspace::SchedulerKind;
use crate::{calendar, process};

/// Followers that this process has started.
#[derive(Default)]
pub(crate) struct Followers {
    pub tasks: Vec<String>,
    children: Vec<Child>,
}

impl Followers {
    /// Start those whose turn has come: because of one execution, or of any. One that is running takes its next turn by itself.
    pub(crate) fn start(
        &mut self,
        store: &Store,
        of: Option<&str>,
        mut may_start: impl FnMut(&str) -> bool,
    ) -> Result<()> {
        let waiting = store.waiting_followers(of, calendar::now())?;
        if waiting.is_empty() {
            return Ok(());
        }
        let (running, installation) = (store.running(calendar::now())?, store.installation()?);
        // A run that is just ending looks for its next turn after that, so only `tick` can leave it out.
        let is_idle = |task: &String| of.is_some() || running.iter().all(|run| run.task != *task);
        // Only a scheduled job has a service, which would stay active and so keep its own next slot from firing.
        let is_a_service = installation.scheduler == Some(SchedulerKind::Systemd)
            && std::env::var_os("INVOCATION_ID").is_some();
        let site = Site::new(&store.folder, process::stable_program()?, calendar::now());
        for task in waiting.into_iter().filter(|task| is_idle(task) && may_start(task)) {
            let words = site.words(&Job::Task(task.clone()))?;
            if !is_a_service || scheduler::start_transient_service(&words).is_err() {
                let mut command = Command::new(&words[0]);
                process::without_window(&mut command)
                    .args(&words[1..])
                    .stdin(Stdio::null())
                    .stdout(Stdio::null());
                self.children
                    .push(command.spawn().context(|| format!("cannot start task `{task}`"))?);
            }
            self.tasks.push(task);
        }
        Ok(())
    }

    /// A scheduler may kill the children of a job that ends, so whoever starts followers stays for them, unless it is asked to stop.
    pub(crate) fn wait(mut self) -> Result<()> {
        if self.children.is_empty() {
            return Ok(());
        }
        process::block_on(async {
            let stop = process::stop_request()?;
            let ended = tokio::task::spawn_blocking(move || {
                self.children.iter_mut().for_each(|child| drop(child.wait()))
            });
            tokio::select! {
                _ = stop => Ok(()),
                _ = ended => Ok(()),
            }
        })
    }
}

/// After a run: start its followers, and take the turns that came for its own task while that was locked.
pub(crate) fn follow_up(store: &Store, run: Execution) -> Result<()> {
    let (mut followers, mut last) = (Followers::default(), Some(run));
    while let Some(run) = last.take().filter(|run| run.ending.reason != Some(Reason::Signal)) {
        followers.start(store, Some(&run.id), |_| true)?;
        if store.next_turn(&run.task, calendar::now())?.is_some() {
            // If another process has the task now, the turn is that one's.
            last = exec(
                store,
                Request { task: &run.task, if_due: true, execution_id: None, vars: &[] },
                &|_| {},
            )
            .ok()
            .flatten();
        }
    }
    followers.wait()
}
