use super::output::{self, BOLD, styled};
use super::{Context, exec};
use crate::error::Result;
use crate::run::{self, Home, Preview};
use crate::store::Store;
use crate::workspace::Sources;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The task's id
    id: String,
    /// Set one of the task's vars for this run
    #[arg(long = "var", value_name = "KEY=VALUE")]
    vars: Vec<String>,
    /// Show the prompts and tools, and call nothing. Servers are started to list their tools
    #[arg(long)]
    dry_run: bool,
}

pub(super) fn run(context: &Context, args: &Args) -> Result<u8> {
    let root = context.root()?;
    let mut workspace = context.load_and_install(&root, || Sources::read_task(&root, &args.id))?;
    workspace.override_vars(&args.id, &args.vars)?;
    if args.dry_run {
        let store = context.store()?;
        let preview = run::preview(
            &store,
            &Home::new(&store, root, &workspace.config)?,
            workspace.task(&args.id)?,
        )?;
        return if context.json { output::json(&preview) } else { print(preview) }.map(|()| 0);
    }
    let store = Store::open(context.state()?)?;
    let execution = run::rehearse(
        &store,
        &workspace,
        &root,
        &args.id,
        super::approve::at_terminal(),
        &|line| exec::show(context, line, true),
    )?;
    Ok(exec::finish(context, &store, execution))
}

fn print(
    Preview { steps, when, model, system_prompt, prompt, tools, report }: Preview,
) -> Result<()> {
    let tools = Some(tools.join("\n")).filter(|tools| !tools.is_empty());
    let parts = [
        ("Steps", Some(steps.join("\n")).filter(|steps| !steps.is_empty())),
        ("When", when),
        ("Model", model),
        ("System prompt", system_prompt),
        ("Prompt", prompt),
        ("Tools", tools),
        ("Report", report),
    ];
    let section = |(title, text): (&str, Option<String>)| {
        Some(format!("{}\n{}", styled(BOLD, format!("{title}:")), output::inert(&text?)))
    };
    output::line(parts.into_iter().filter_map(section).collect::<Vec<_>>().join("\n\n"))
}
