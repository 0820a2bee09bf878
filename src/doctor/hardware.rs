//! This machine's CPU, memory and GPU, and which local models they can hold.

use std::process::Command;

use serde::Serialize;
use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};

use crate::error::{Context, Result};
use crate::llm::{self, InstalledModel};
use crate::{process, starter};

#[derive(Serialize)]
pub(crate) struct Hardware {
    pub cpu: String,
    pub cores: usize,
    pub total_memory_bytes: u64,
    pub free_memory_bytes: u64,
    /// The one with the most memory.
    pub gpu: Option<Gpu>,
    /// None if no Ollama answers.
    pub ollama_models: Option<Vec<Fitted>>,
}

#[derive(Serialize)]
pub(crate) struct Gpu {
    pub name: String,
    pub memory_bytes: u64,
}

#[derive(Serialize)]
pub(crate) struct Fitted {
    #[serde(flatten)]
    pub model: InstalledModel,
    pub fit: Fit,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Fit {
    Gpu,
    Cpu,
    Maybe,
    No,
}

impl Fit {
    pub(crate) fn in_words(self) -> &'static str {
        match self {
            Self::Gpu => "fits the GPU",
            Self::Cpu => "fits in memory, on the CPU",
            Self::Maybe => "may fit",
            Self::No => "does not fit",
        }
    }
}

impl Hardware {
    pub(crate) fn measure(ollama: Option<reqwest::Url>) -> Result<Self> {
        let wanted = RefreshKind::nothing()
            .with_cpu(CpuRefreshKind::nothing())
            .with_memory(MemoryRefreshKind::nothing().with_ram());
        let system =
            System::new_with_specifics(wanted).context(|| "cannot measure this machine")?;
        let gpu = nvidia_gpus().into_iter().chain(drm_gpus()).max_by_key(|gpu| gpu.memory_bytes);
        let (free, video) =
            (system.available_memory(), gpu.as_ref().map_or(0, |gpu| gpu.memory_bytes));
        let installed = ollama
            .or_else(starter::ollama_address)
            .and_then(|address| process::block_on(llm::installed_models(&address)).ok());
        let fitted = |model: InstalledModel| Fitted { fit: fit(model.size, free, video), model };
        Ok(Self {
            cpu: system
                .cpus()
                .first()
                .map(|cpu| cpu.brand().trim())
                .filter(|brand| !brand.is_empty())
                .unwrap_or(std::env::consts::ARCH)
                .into(),
            cores: system.cpus().len(),
            total_memory_bytes: system.total_memory(),
            free_memory_bytes: free,
            gpu,
            ollama_models: installed.map(|models| models.into_iter().map(fitted).collect()),
        })
    }
}

/// AssistStudio's rule, on a model's size, the free memory and the GPU's whole memory.
fn fit(size: u64, memory: u64, video: u64) -> Fit {
    match size {
        0 => Fit::Maybe,
        _ if video * 100 >= size.saturating_mul(115) => Fit::Gpu,
        _ if memory * 100 >= size.saturating_mul(135) => Fit::Cpu,
        _ if video * 100 + memory * 60 >= size.saturating_mul(120) => Fit::Maybe,
        _ => Fit::No,
    }
}

fn nvidia_gpus() -> Vec<Gpu> {
    let query = ["--query-gpu=name,memory.total", "--format=csv,noheader,nounits"];
    let printed = process::succeed(Command::new("nvidia-smi").args(query), &[]).unwrap_or_default();
    let gpu = |row: &str| {
        let (name, mebibytes) = row.rsplit_once(',')?;
        Some(Gpu { name: name.into(), memory_bytes: mebibytes.trim().parse::<u64>().ok()? << 20 })
    };
    String::from_utf8_lossy(&printed).lines().filter_map(gpu).collect()
}

/// AMD cards on Linux.
fn drm_gpus() -> impl Iterator<Item = Gpu> {
    std::fs::read_dir("/sys/class/drm").into_iter().flatten().flatten().filter_map(|card| {
        let total = std::fs::read_to_string(card.path().join("device/mem_info_vram_total")).ok()?;
        Some(Gpu {
            name: format!("AMD {}", card.file_name().display()),
            memory_bytes: total.trim().parse().ok()?,
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_rule_that_holds_decides() {
        assert_eq!(fit(0, 999, 999), Fit::Maybe);
        assert_eq!(fit(100, 999, 115), Fit::Gpu);
        assert_eq!(fit(100, 135, 114), Fit::Cpu);
        assert_eq!(fit(100, 100, 60), Fit::Maybe);
        assert_eq!(fit(100, 100, 59), Fit::No);
    }
}
