//! Running a program for its output, within a time limit.

use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;

use super::Tree;
use crate::error::{Context, Result};

pub(crate) const OVERFLOW: &str = "[the output beyond 4 MiB was dropped]";
/// Of each stream. The rest is read and dropped, so that the program is not blocked.
const MAX_OUTPUT_BYTES: usize = 4 << 20;

pub(crate) struct Finished {
    /// None if it was killed.
    pub code: Option<i32>,
    pub timed_out: bool,
    pub stdout: String,
    pub stderr: String,
}

pub(crate) async fn capture(command: Command, limit: Duration) -> Result<Finished> {
    let (mut tree, stdin, stdout, stderr) = Tree::spawn(command).context(|| "cannot start it")?;
    drop(stdin);
    let ending = async move {
        // Dropping the tree ends what the program left behind, and so closes the pipes.
        tokio::time::timeout(limit, tree.wait()).await
    };
    let patience = limit + Duration::from_secs(1);
    let (ending, stdout, stderr) =
        tokio::join!(ending, collect(stdout, patience), collect(stderr, patience));
    Ok(Finished {
        timed_out: ending.is_err(),
        code: ending.ok().and_then(|status| status.ok()?.code()),
        stdout,
        stderr,
    })
}

async fn collect(mut stream: impl AsyncRead + Unpin, patience: Duration) -> String {
    let mut bytes = Vec::new();
    let read = async {
        (&mut stream).take(MAX_OUTPUT_BYTES as u64).read_to_end(&mut bytes).await?;
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    };
    tokio::time::timeout(patience, read).await.ok();
    let marker =
        if bytes.len() == MAX_OUTPUT_BYTES { format!("\n{OVERFLOW}") } else { String::new() };
    format!("{}{marker}", String::from_utf8_lossy(&bytes))
}
