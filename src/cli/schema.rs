use super::output;
use crate::error::{Error, Result, suggest};
use crate::workspace;

#[derive(clap::Args)]
pub(super) struct Args {
    /// `task`, `specialist`, `tool`, `toolset`, or `runner` for runner.toml
    #[arg(default_value = "task")]
    kind: String,
}

pub(super) fn schema(args: &Args) -> Result<()> {
    let schemas = workspace::schemas();
    match schemas.iter().find(|(name, _)| *name == args.kind) {
        Some((_, schema)) => output::verbatim(schema.trim_end()),
        None => Err(Error::new(format!("there is no schema `{}`", args.kind))
            .hint(suggest(&args.kind, schemas.iter().map(|(name, _)| name)))),
    }
}
