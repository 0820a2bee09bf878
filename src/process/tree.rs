//! A child and all that it starts, which end when runner does, however runner ends.

use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::time::timeout;

/// How long a child gets for each polite request to end.
const GRACE: Duration = Duration::from_millis(500);

pub(crate) struct Tree(platform::Tree);

impl Tree {
    pub(crate) fn spawn(
        mut command: Command,
    ) -> io::Result<(Self, ChildStdin, ChildStdout, ChildStderr)> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut tree = platform::Tree::spawn(command)?;
        let (stdin, stdout, stderr) = tree.pipes().ok_or(io::ErrorKind::BrokenPipe)?;
        Ok((Self(tree), stdin, stdout, stderr))
    }

    pub(crate) async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.0.wait().await
    }

    /// The child's status, if it has ended or is just about to.
    pub(crate) async fn exit_status(&mut self) -> Option<ExitStatus> {
        timeout(GRACE, self.0.wait()).await.ok()?.ok()
    }

    /// End everything. The caller has closed stdin, which is the first request.
    pub(crate) async fn stop(mut self) {
        if self.exit_status().await.is_none() {
            self.0.terminate();
            self.exit_status().await;
        }
    }
}

#[cfg(unix)]
mod platform {
    use rustix::process::{Pid, Signal, kill_process_group};
    use tokio::process::Child;

    use super::*;

    /// Leads the group and reads a pipe that only runner holds. When runner dies, even by SIGKILL,
    /// the read ends and the whole group is killed.
    const WARDEN: &str = "trap '' TERM INT HUP; read line; kill -s KILL 0";

    pub(super) struct Tree {
        child: Child,
        group: Pid,
        /// Not waited for until the end, so the group's number cannot pass to another process.
        _warden: Child,
    }

    impl Tree {
        pub(super) fn spawn(mut command: Command) -> io::Result<Self> {
            let mut warden = Command::new("/bin/sh");
            warden.args(["-c", WARDEN]).env_clear().process_group(0);
            let warden =
                warden.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
            let group = warden
                .id()
                .and_then(|id| Pid::from_raw(id.cast_signed()))
                .ok_or(io::ErrorKind::NotFound)?;
            let child = command.process_group(group.as_raw_pid()).kill_on_drop(true).spawn()?;
            Ok(Self { child, group, _warden: warden })
        }

        pub(super) fn pipes(&mut self) -> Option<(ChildStdin, ChildStdout, ChildStderr)> {
            Some((self.child.stdin.take()?, self.child.stdout.take()?, self.child.stderr.take()?))
        }

        pub(super) async fn wait(&mut self) -> io::Result<ExitStatus> {
            self.child.wait().await
        }

        pub(super) fn terminate(&mut self) {
            kill_process_group(self.group, Signal::TERM).ok();
        }
    }

    impl Drop for Tree {
        fn drop(&mut self) {
            kill_process_group(self.group, Signal::KILL).ok();
        }
    }
}

#[cfg(windows)]
mod platform {
    use process_wrap::tokio::{ChildWrapper, CommandWrap, CreationFlags, JobObject, KillOnDrop};

    use super::*;

    /// The system ends the job when its last handle closes, which covers runner's own death.
    pub(super) struct Tree(Box<dyn ChildWrapper>);

    impl Tree {
        pub(super) fn spawn(command: Command) -> io::Result<Self> {
            let flags = CreationFlags(crate::process::CREATE_NO_WINDOW);
            CommandWrap::from(command)
                .wrap(flags)
                .wrap(KillOnDrop)
                .wrap(JobObject)
                .spawn()
                .map(Self)
        }

        pub(super) fn pipes(&mut self) -> Option<(ChildStdin, ChildStdout, ChildStderr)> {
            Some((self.0.stdin().take()?, self.0.stdout().take()?, self.0.stderr().take()?))
        }

        pub(super) async fn wait(&mut self) -> io::Result<ExitStatus> {
            // The wrapper would wait for the whole job.
            self.0.inner_mut().wait().await
        }

        pub(super) fn terminate(&mut self) {
            self.0.start_kill().ok();
        }
    }

    impl Drop for Tree {
        fn drop(&mut self) {
            self.terminate();
        }
    }
}
