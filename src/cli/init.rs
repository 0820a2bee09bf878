use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use super::{Context, output};
use crate::error::{Context as _, Result};
use crate::paths::{self, Location};
use crate::secrets::{Place, Vault};
use crate::starter::{self, FoundKey};

const TASK_WITH_MODEL: &str = r#"name = "Hello"
# schedule = "0 9 * * 1-5"
prompt = "Greet me, and tell me the date and the day of the week."
"#;
const TASK_WITHOUT_MODEL: &str = r#"name = "Hello"
# schedule = "0 9 * * 1-5"
# Once runner.toml has a model, write `prompt = "…"` in place of this.
report = "Hello! It is {{ now | date('%A, %H:%M') }}."
"#;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The workspace's folder. Default: the current one
    dir: Option<PathBuf>,
    #[command(flatten)]
    choices: Choices,
}

#[derive(clap::Args)]
pub(super) struct Choices {
    /// Which of the models found is the default: claude, openai, gemini, groq or ollama
    #[arg(long, value_name = "NAME")]
    model_name: Option<String>,
    /// Store the keys found in the environment without asking, so that scheduled runs can see them
    #[arg(long)]
    store_keys: bool,
}

pub(super) fn init(context: &Context, args: &Args) -> Result<()> {
    let folder = args.dir.as_deref().or(context.workspace.as_deref()).unwrap_or(Path::new("."));
    create(&Location::find(Some(folder))?, &args.choices, true)?;
    let go_there =
        args.dir.as_ref().map(|dir| format!("`cd {}`, then ", dir.display())).unwrap_or_default();
    output::line(format!(
        "Next: {go_there}`runner run hello`. To schedule it, give tasks/hello.toml a schedule and run `runner apply`."
    ))
}

pub(super) fn create(location: &Location, choices: &Choices, with_task: bool) -> Result<()> {
    let (root, data_root) = (&location.root, paths::data_root()?);
    let vault = Vault::new(&data_root, root);
    let models = starter::find_models(&vault);
    let name = starter::free_name(location, &data_root);
    let task = crate::workspace::schema_line("task")
        + if models.is_empty() { TASK_WITHOUT_MODEL } else { TASK_WITH_MODEL };
    let files: Vec<_> =
        with_task.then(|| ("tasks/hello.toml".to_owned(), task)).into_iter().collect();
    starter::create(
        root,
        &starter::config_text(&name, "", &models, choices.model_name.as_deref())?,
        &files,
    )?;

    output::line(format!("Created the workspace `{name}` in {}.", root.display()))?;
    if models.is_empty() {
        output::line(
            "No API key or local Ollama was found; runner.toml shows how to add a model.",
        )?;
    }
    for model in &models {
        output::line(format!("Model `{}` is {}.", model.provider, model.id))?;
        let only_in_shell = |key: &&FoundKey| {
            key.place == Place::Environment
                && vault.clone().without_environment().find(key.name).is_err()
        };
        model
            .key
            .iter()
            .filter(only_in_shell)
            .try_for_each(|key| offer_to_store(key, &vault, choices.store_keys))?;
    }
    Ok(())
}

fn offer_to_store(
    FoundKey { name, value, .. }: &FoundKey,
    vault: &Vault,
    agreed: bool,
) -> Result<()> {
    let unseen = format!("Scheduled runs cannot see {name} in this shell's environment.");
    let mut answer = String::new();
    if !agreed && std::io::stdin().is_terminal() {
        output::line(format!("{unseen} Store it for them? [Y/n]"))?;
        std::io::stdin().read_line(&mut answer).context(|| "cannot read the answer")?;
    }
    if agreed
        || (!answer.is_empty() && matches!(answer.trim().to_lowercase().as_str(), "" | "y" | "yes"))
    {
        return output::line(format!("Stored {name} in {}.", vault.store(name, value)?.name()));
    }
    output::line(format!("{unseen} Store it with `runner config set-credential {name}`."))
}
