//! Turning AssistStudio Runner's data into a workspace with its history.

mod config;
mod source;

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;
use serde_json::Value;

use self::config::Settings;
use self::source::{Source, array, strings, text};
use crate::calendar::{self, Crontab};
use crate::error::{Error, Result, quoted};
use crate::paths::{self, CONFIG_FILE, Location};
use crate::record::{Delivery, Ending, Execution, Reason, Status, Trigger};
use crate::store::{StateFolder, Store};
use crate::workspace::{self, Change, Reach, Sources, Workspace};
use crate::{starter, template};

#[derive(Serialize)]
pub(crate) struct Summary {
    pub tasks: usize,
    pub executions: usize,
    /// What was not carried over, or needs a person.
    pub notes: Vec<String>,
    /// Names in Windows Task Scheduler.
    pub old_entries: Vec<String>,
}

pub(crate) fn import(from: &Path, to: &Location, data_root: &Path) -> Result<Summary> {
    let source = Source::read(from)?;
    if to.exists()
        || !Sources::task_paths(&to.root).is_empty()
        || to.root == paths::resolve(&source.folder)?
    {
        return Err(Error::new(format!(
            "{} is a workspace already, or the source itself",
            to.root.display()
        ))
        .hint("name an empty folder with -C"));
    }
    let mut settings = Settings::new(&source.config);
    let mut ids = HashMap::new();
    let mut files = BTreeMap::new();
    let mut old_entries = Vec::new();
    for old in &source.tasks {
        let guid = text(&old["Id"]).unwrap_or_default();
        let id = workspace::id_for(text(&old["Name"]).unwrap_or(guid), |id| {
            files.contains_key(&format!("tasks/{id}.toml"))
        });
        files.insert(format!("tasks/{id}.toml"), task_file(&id, old, &mut settings));
        old_entries.extend(
            text(&old["Schedule"])
                .or(text(&old["ScheduleOnce"]))
                .map(|_| format!("AssistStudio_Runner_{guid}")),
        );
        ids.insert(guid.to_lowercase(), id);
    }
    let name = starter::free_name(to, data_root);
    let config = settings.to_toml(&name);
    let sources: Sources = files
        .iter()
        .map(|(path, text)| (path.as_str(), text.as_str()))
        .chain([(CONFIG_FILE, config.as_str())])
        .collect();
    let mut notes = settings.notes;
    if let Err(problems) = Workspace::load(sources, Some(&TimeZone::UTC)) {
        notes.extend(problems.iter().map(|problem| {
            format!("{} needs mending (see `runner check`): {}", problem.file, problem.message)
        }));
    }

    // The history goes first and runner.toml last, so that an import which is cut short can be repeated.
    let store = Store::open(StateFolder::named(data_root, &name))?;
    let executions = store.durably(|| copy_history(&source, &ids, &store, &mut notes))?;
    for (name, value) in &settings.secrets {
        let place = store.folder.vault(&to.root).store(name, value)?;
        notes.push(format!(
            "a value from runner.json that may be secret is now `{name}` in {}, not in the files",
            place.name()
        ));
    }
    if source.folder.join("logs").exists() {
        notes.push(format!("the old runs' logs stay in {}", source.folder.join("logs").display()));
    }
    starter::create(&to.root, &config, &Vec::from_iter(files))?;
    Ok(Summary { tasks: source.tasks.len(), executions, notes, old_entries })
}

fn task_file(id: &str, old: &Value, settings: &mut Settings) -> String {
    let mut changes: Vec<Change> = Vec::new();
    let mut set = |key, value: Option<toml::Value>| changes.push((key, value));
    let mut lost = Vec::new();
    set("name", text(&old["Name"]).map(Into::into));
    set("description", text(&old["Description"]).map(Into::into));
    set("enabled", (old["IsEnabled"] == 0).then(|| false.into()));
    set(
        "prompt",
        Some(
            template::escape(&text(&old["Prompt"]).unwrap_or_default().replace("\r\n", "\n"))
                .into(),
        ),
    );
    set(
        "max_rounds",
        old["MaxRounds"].as_i64().filter(|rounds| *rounds > 0 && *rounds != 20).map(Into::into),
    );
    set(
        "timeout_seconds",
        old["TimeoutSeconds"]
            .as_i64()
            .filter(|seconds| *seconds > 0 && *seconds != 300)
            .map(Into::into),
    );

    let zone = calendar::machine_zone().unwrap_or(TimeZone::UTC);
    match (text(&old["Schedule"]), text(&old["ScheduleOnce"])) {
        (_, Some(once)) => match calendar::parse_time(once, &zone) {
            Ok(time) if time > calendar::now() => {
                set("schedule_once", Some(calendar::rfc3339(time, &zone).into()))
            }
            _ => lost.push(format!("its one time, {once}, is not in the future")),
        },
        (Some(line), None) => match Crontab::parse(line) {
            Ok(_) => set("schedule", Some(line.into())),
            Err(error) => lost.push(format!("its schedule `{line}` is left out: {error}")),
        },
        (None, None) => {}
    }

    let wanted_model = text(&old["ModelName"]).or(text(&old["PresetName"]));
    let model = wanted_model.and_then(|name| settings.model(name));
    lost.extend(
        wanted_model
            .filter(|_| model.is_none())
            .map(|name| format!("its model `{name}` is unknown, so it uses the default")),
    );
    if settings.default_model.is_none() {
        settings.default_model = model.clone().or_else(|| settings.model("Claude"));
    }
    set("model", model.map(Into::into));

    let defaults =
        if old["ExcludeDefaultServers"] == 1 { Vec::new() } else { settings.default_servers() };
    let mut servers = Vec::new();
    for entry in array(&old["McpServers"])
        .unwrap_or_default()
        .iter()
        .chain(&defaults)
        .filter(|entry| entry["isEnabled"] != false)
    {
        match settings.server(entry) {
            Some(name) if servers.contains(&name) => {}
            Some(name) => servers.push(name),
            None => lost.push(format!(
                "its server {} has no command or address, and is left out",
                text(&entry["name"]).or(text(&entry["id"])).unwrap_or("?")
            )),
        }
    }
    // The others need a folder or a search service that AssistStudio did not.
    let is_built_in = |tool: &str| {
        workspace::built_in_names().any(|name| name == tool && Reach::default().can_offer(name))
    };
    let allowed = strings(&old["AllowedTools"]).map(|tools| {
        let (kept, orphans): (Vec<String>, Vec<String>) =
            tools.into_iter().partition(|tool| !servers.is_empty() || is_built_in(tool));
        lost.extend(
            (!orphans.is_empty()).then(|| format!("no server gives it {}", quoted(orphans))),
        );
        kept
    });
    // A list that cannot be read must not turn into "everything".
    set(
        "allowed_tools",
        allowed
            .or_else(|| {
                text(&old["AllowedTools"]).filter(|list| *list != "null").map(|_| Vec::new())
            })
            .map(Into::into),
    );
    set("mcp_servers", (!servers.is_empty()).then(|| servers.into()));
    if let Some(channel) = text(&old["OutputChannel"]) {
        let name = settings.channel(channel);
        lost.extend(name.is_none().then(|| {
            format!("its channel `{channel}` has to be set up again; until then its reports go only to the history")
        }));
        set("output_channel", name.map(Into::into));
    }
    settings.notes.extend(lost.into_iter().map(|what| format!("task `{id}`: {what}")));
    workspace::patch(&workspace::schema_line("task"), &changes)
}

fn copy_history(
    source: &Source,
    ids: &HashMap<String, String>,
    store: &Store,
    notes: &mut Vec<String>,
) -> Result<usize> {
    let (mut copied, mut unreadable) = (0, 0);
    source.each_row(
        "SELECT * FROM TaskExecutions ORDER BY julianday(coalesce(StartedAt, CreatedAt))",
        |old| {
            match execution(&old, ids) {
                Some(run) if store.execution(&run.id)?.is_some() => copied += 1,
                Some(run) => copied += store.insert_execution(&run).map(|()| 1)?,
                None => unreadable += 1,
            }
            Ok(())
        },
    )?;
    notes.extend((unreadable > 0).then(|| {
        format!("{unreadable} of the old runs have no readable id or time, and are left out")
    }));
    Ok(copied)
}

fn execution(old: &Value, ids: &HashMap<String, String>) -> Option<Execution> {
    let time = |column: &str| text(&old[column])?.parse::<Timestamp>().ok();
    let started_at = time("StartedAt").or(time("CreatedAt"))?;
    let task = text(&old["TaskId"])?.to_lowercase();
    let said = text(&old["ErrorMessage"]);
    let ending = match text(&old["Status"]).and_then(Status::named) {
        Some(Status::Succeeded) => Ending::SUCCEEDED,
        Some(Status::Running) | None => Ending::new(
            Status::Interrupted,
            Reason::Imported,
            said.unwrap_or(&format!("its status was {} at the import", old["Status"])),
        ),
        Some(status) => Ending::new(
            status,
            Reason::Imported,
            said.unwrap_or("AssistStudio Runner gave no reason"),
        ),
    };
    Some(Execution {
        id: paths::slug(&text(&old["Id"])?.to_lowercase()),
        ending,
        finished_at: time("CompletedAt").or(Some(started_at)),
        rounds: old["RoundsExecuted"].as_u64().unwrap_or(0) as u32,
        report: text(&old["ResultSummary"]).map(str::to_owned),
        delivery: match text(&old["NotificationStatus"]) {
            Some("sent") => Delivery::Sent,
            Some("failed") => Delivery::Failed,
            _ => Delivery::Skipped,
        },
        ..Execution::new(ids.get(&task).unwrap_or(&task), Trigger::Imported, started_at)
    })
}
