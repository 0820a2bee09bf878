use std::process::Command;

use super::output::{self, BOLD, styled};
use crate::error::{Context, Error, Result};
use crate::secrets::Vault;
use crate::{paths, starter};

macro_rules! example {
    ($path:literal) => {
        ($path.to_owned(), include_str!(concat!("../../tasks.example/", $path)).to_owned())
    };
}

pub(super) fn demo() -> Result<()> {
    let scratch = tempfile::Builder::new()
        .prefix("runner-demo")
        .tempdir()
        .context(|| "cannot make a scratch folder")?;
    let root = scratch.path().join("workspace");
    let mut models = starter::find_models(&Vault::new(&paths::data_root()?, &root));
    models.truncate(1);
    let mut files = vec![example!("tasks/heartbeat.toml")];
    if !models.is_empty() {
        files.extend([example!("tasks/briefing.toml"), example!("prompts/style.j2")]);
    }
    starter::create(
        &root,
        &starter::config_text("demo", "scheduler = \"builtin\"\n", &models, None)?,
        &files,
    )?;

    let program = std::env::current_exe().context(|| "cannot find runner's own path")?;
    let keys =
        || models.iter().filter_map(|model| model.key.as_ref()).map(|key| (key.name, &key.value));
    let step = |arguments: &[&str]| {
        output::line(format!("\n{}", styled(BOLD, format!("$ runner {}", arguments.join(" ")))))?;
        let mut command = Command::new(&program);
        command
            .args(arguments)
            .env("RUNNER_WORKSPACE", &root)
            .env("RUNNER_DATA_DIR", scratch.path().join("data"))
            .envs(keys());
        let worked = command.status().context(|| "cannot start runner")?.success();
        if worked {
            Ok(())
        } else {
            Err(Error::new(format!("`runner {}` failed", arguments.join(" "))))
        }
    };
    output::line("This runs in a scratch folder, and leaves your scheduler alone.")?;
    for (path, text) in files.iter().filter(|(path, _)| path.starts_with("tasks/")) {
        let shown: Vec<&str> = text.lines().filter(|line| !line.starts_with("#:schema")).collect();
        output::line(format!("\n{}\n{}", styled(BOLD, format!("$ cat {path}")), shown.join("\n")))?;
    }
    step(&["plan"])?;
    step(&["apply"])?;
    step(&["exec", "heartbeat"])?;
    let agent = if models.is_empty() { Ok(()) } else { step(&["exec", "briefing"]) };
    step(&["history"])?;
    agent?;
    if models.is_empty() {
        output::line(
            "\nNo model was found, so the agent example was left out. To see it, set ANTHROPIC_API_KEY, OPENAI_API_KEY,\n\
             GEMINI_API_KEY or GROQ_API_KEY, or start Ollama with a model, and run the demo again.",
        )?;
    }
    output::line("\nStart your own workspace with `runner init DIR`.")
}
