use super::output::{self, BAD, CAUTION, GOOD, inert, styled};
use super::{Context, FAILURE};
use crate::doctor::{self, Finding, Hardware, Verdict};
use crate::error::{Result, count};
use crate::workspace::{Provider, SchedulerKind, Sources, Workspace};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Do not have the scheduler start a probe, which takes up to a minute under cron
    #[arg(long)]
    no_probe: bool,
    /// Be the probe
    #[arg(long, hide = true)]
    probe: bool,
}

pub(super) fn doctor(context: &Context, args: &Args) -> Result<u8> {
    if args.probe {
        return doctor::answer_probe(&context.store_unattended(true)?).map(|()| 0);
    }
    let (root, store) = (context.root()?, context.store()?);
    if !args.no_probe && store.installation()?.scheduler == Some(SchedulerKind::Cron) {
        output::aside("cron starts the probe at the next full minute; --no-probe skips it.");
    }
    let mut findings = Vec::new();
    doctor::examine(&store, &root, !args.no_probe, &mut |finding| {
        if !context.json {
            output::line(describe(&finding)).ok();
        }
        findings.push(finding);
    })?;
    let config =
        Workspace::load(Sources::read_shared(&root), None).ok().map(|workspace| workspace.config);
    let ollama = config.and_then(|config| {
        Some(
            config.models.iter().find(|model| model.provider == Provider::Ollama)?.api_root.clone(),
        )
    });
    let hardware = Hardware::measure(ollama)?;
    let problems = findings.iter().filter(|finding| finding.verdict == Verdict::Problem).count();
    if context.json {
        output::json(
            &serde_json::json!({"healthy": problems == 0, "findings": findings, "hardware": hardware}),
        )?;
    } else {
        output::line(format!(
            "\n{}\n{} found.",
            describe_hardware(&hardware),
            count(problems, "problem")
        ))?;
    }
    Ok(if problems == 0 { 0 } else { FAILURE })
}

fn describe(Finding { subject, verdict, message, remedy }: &Finding) -> String {
    let mark = match verdict {
        Verdict::Ok => styled(GOOD, "ok     "),
        Verdict::Warning => styled(CAUTION, "warning"),
        Verdict::Problem => styled(BAD, "problem"),
    };
    let remedy = remedy.as_ref().map(|remedy| format!("\n{:20}{remedy}", "")).unwrap_or_default();
    format!("{mark}  {subject:9}  {}{remedy}", inert(message))
}

fn describe_hardware(hardware: &Hardware) -> String {
    let size = |bytes: u64| format!("{:.1} GiB", bytes as f64 / f64::from(1 << 30));
    let gpu = hardware
        .gpu
        .as_ref()
        .map_or("none found".into(), |gpu| format!("{}, {}", gpu.name, size(gpu.memory_bytes)));
    let mut text = format!(
        "CPU     {}, {}\nMemory  {} free of {}\nGPU     {gpu}\n",
        hardware.cpu,
        count(hardware.cores, "core"),
        size(hardware.free_memory_bytes),
        size(hardware.total_memory_bytes)
    );
    match &hardware.ollama_models {
        None => text += "Ollama  not running\n",
        Some(models) if models.is_empty() => text += "Ollama  no model is installed\n",
        Some(models) => text.extend(models.iter().map(|fitted| {
            format!(
                "Ollama  {}, {}: {}\n",
                inert(&fitted.model.name),
                size(fitted.model.size),
                fitted.fit.in_words()
            )
        })),
    }
    text
}
