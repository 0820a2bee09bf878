//! The command line: parse, call, print.

mod apply;
mod approve;
mod cancel;
mod channel;
mod check;
mod config;
mod context;
mod demo;
mod destroy;
mod diagnostics;
mod doctor;
mod events;
mod exec;
mod history;
mod import;
mod init;
mod knowledge;
mod list;
mod logs;
mod markdown;
mod next;
mod output;
mod plan;
mod render;
mod run;
mod schema;
mod serve;
mod server;
mod tick;
mod tools;
mod watch;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use self::context::Context;
use crate::error::{Kind, Result};

const FAILURE: u8 = 1;
const ALREADY_RUNNING: u8 = 4;
const USAGE: u8 = 64;

/// GitOps for unattended LLM agents: tasks in TOML files, fired by the OS scheduler.
#[derive(Parser)]
#[command(
    name = "runner",
    version,
    after_help = "Start with `runner demo`, or `runner init` in an empty folder."
)]
struct Cli {
    #[command(flatten)]
    context: Context,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Start a workspace
    Init(init::Args),
    /// Apply and run the example in a scratch folder, leaving the OS alone
    Demo,
    /// Validate the files, offline
    Check(check::Args),
    /// Show what `apply` would change
    Plan(plan::Args),
    /// Make the scheduler and the database match the files
    Apply(apply::Args),
    /// Remove every scheduler entry and applied task; the history stays
    Destroy(destroy::Args),
    /// Write the entries for any scheduler into a folder
    Render(render::Args),
    /// Apply the files whenever they change, and fire the `builtin` scheduler's tasks
    Watch(watch::Args),
    /// Rehearse a task from the files as they are, with live progress
    Run(run::Args),
    /// Run the applied version of a task
    Exec(exec::Args),
    /// Start what is overdue, and do the housekeeping
    Tick,
    /// List the applied tasks
    List,
    /// Show a task's coming slots, from the files as they are
    Next(next::Args),
    /// List runs, newest first
    History(history::Args),
    /// Show what happened in a run
    Logs(logs::Args),
    /// Stop a run
    Cancel(cancel::Args),
    /// Make a call that waits for approval, or list those that do
    Approve(approve::Args),
    /// Refuse a call that waits for approval, or list those that do
    Deny(approve::Args),
    /// List the tools that a task gets and why, or call one
    Tools(tools::Args),
    /// List, test, update and log in to MCP servers
    #[command(subcommand)]
    Server(server::Command),
    /// List, test and log in to channels
    #[command(subcommand)]
    Channel(channel::Command),
    /// List, index and search the knowledge bases
    #[command(subcommand)]
    Knowledge(knowledge::Command),
    /// Let an LLM manage the tasks, over MCP on stdio
    Serve,
    /// Make a workspace from AssistStudio Runner's tasks and history
    Import(import::Args),
    /// Prove now that the scheduled runs will work
    Doctor(doctor::Args),
    /// Set up the default workspace, and manage credentials
    #[command(subcommand)]
    Config(config::Command),
    /// Print the JSON Schema of a kind of file
    Schema(schema::Args),
}

/// Run the command line.
pub fn main() -> ExitCode {
    let Cli { context, command } = match Cli::try_parse_from(crate::scheduler::unescape_arguments(
        std::env::args_os().collect(),
    )) {
        Ok(cli) => cli,
        Err(error) => {
            error.print().ok();
            return ExitCode::from(if error.use_stderr() { USAGE } else { 0 });
        }
    };
    let runs_a_task = matches!(command, Command::Run(_) | Command::Exec(_));
    let code = diagnostics::start(&context)
        .and_then(|()| dispatch(command, &context))
        .unwrap_or_else(|error| {
            if error.kind == Kind::ClosedPipe {
                return 0;
            }
            diagnostics::keep(&error);
            output::error(&error);
            match error.kind {
                Kind::NoSuchTask if runs_a_task => 3,
                Kind::AlreadyRunning if runs_a_task => ALREADY_RUNNING,
                _ => FAILURE,
            }
        });
    ExitCode::from(code)
}

/// Returns the exit code.
fn dispatch(command: Command, context: &Context) -> Result<u8> {
    match command {
        Command::Check(args) => return check::check(context, &args),
        Command::Plan(args) => return plan::plan(context, &args),
        Command::Run(args) => return run::run(context, &args),
        Command::Exec(args) => return exec::exec(context, args),
        Command::Doctor(args) => return doctor::doctor(context, &args),
        Command::Approve(args) => return approve::approve(context, &args),
        Command::Tools(args) => return tools::tools(context, &args),
        Command::Channel(command) => return channel::channel(context, &command),
        Command::Deny(args) => approve::deny(context, &args),
        Command::Server(command) => server::server(context, &command),
        Command::Knowledge(command) => knowledge::knowledge(context, &command),
        Command::Init(args) => init::init(context, &args),
        Command::Demo => demo::demo(),
        Command::Apply(args) => apply::apply(context, args),
        Command::Destroy(args) => destroy::destroy(context, &args),
        Command::Render(args) => render::render(context, args),
        Command::Watch(args) => watch::watch(context, &args),
        Command::Serve => serve::serve(context),
        Command::Import(args) => import::import(context, args),
        Command::Tick => tick::tick(context),
        Command::List => list::list(context),
        Command::Next(args) => next::next(context, &args),
        Command::History(args) => history::history(context, &args),
        Command::Logs(args) => logs::logs(context, &args),
        Command::Cancel(args) => cancel::cancel(context, &args),
        Command::Config(command) => config::config(context, command),
        Command::Schema(args) => schema::schema(&args),
    }
    .map(|()| 0)
}
