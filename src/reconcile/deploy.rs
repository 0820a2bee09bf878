//! Deployment by push: fetch, check the new revision, and only then fast-forward and apply it.

use std::path::Path;

use jiff::{SignedDuration, Timestamp};

use super::{Options, apply, install_packages, packages, preview};
use crate::calendar;
use crate::error::{Context, Error, Result, count, quoted};
use crate::git::Git;
use crate::record::{Message, Trouble};
use crate::store::{Installation, Store};
use crate::workspace::{Config, Lock, Problems, Sources, Workspace};

/// A machine that is only offline gets this long before anyone is told.
const OFFLINE_GRACE: SignedDuration = SignedDuration::from_hours(1);

/// Why the files as they are should not be applied without a person asking for it.
pub(crate) fn hold(root: &Path, installation: &Installation) -> Option<Error> {
    let git = Git::of(root)?;
    if let Some(operation) = git.operation() {
        return Some(
            Error::new(format!("git is in the middle of {operation}")).hint("finish or abort it"),
        );
    }
    let (applied, now) = (installation.branch.as_ref()?, git.branch());
    let name =
        |branch: &str| if branch == "HEAD" { "no branch".into() } else { format!("`{branch}`") };
    (*applied != now).then(|| {
        Error::new(format!("the checkout is on {}, and {} was applied", name(&now), name(applied)))
            .hint("switch back, or run `runner apply` to go on from here")
    })
}

/// Returns the commit, if one was deployed. Whatever is in the way raises an alert, and leaves the applied version running.
pub(crate) fn deploy(store: &Store, root: &Path, now: Timestamp) -> Result<Option<String>> {
    let mut title = "Deployment is held".to_owned();
    let outcome = Git::require(root).and_then(|git| {
        let Some(target) = fetch(&git, store, now)? else { return Ok(None) };
        title = format!("Revision {target:.8} is not deployed");
        advance(&git, store, root, &target).map(|deployed| Some(deployed.then_some(target)))
    });
    match outcome {
        Ok(None) => Ok(None),
        Ok(Some(deployed)) => store.resolve(Trouble::Deployment, now).map(|()| deployed),
        Err(error) => {
            tracing::warn!("{title}: {error}");
            let why = format!(
                "{}. The applied version goes on running on {}.",
                error.to_string().trim_end_matches('.'),
                store.installation()?.environment.host()
            );
            store
                .raise(Trouble::Deployment, Message::alert(title, &why, "runner tick", now), now)
                .map(|()| None)
        }
    }
}

/// The commit that the branch's upstream is at. None while the machine is offline.
fn fetch(git: &Git, store: &Store, now: Timestamp) -> Result<Option<String>> {
    let is_offline = |error: &Error| {
        ["ould not resolve host", "etwork is unreachable"]
            .iter()
            .any(|sign| error.message.contains(sign))
    };
    let fetched = git.fetch();
    let offline_since =
        store.lasting_since("offline", fetched.as_ref().is_err_and(is_offline), now)?;
    if offline_since.is_some_and(|since| now.duration_since(since) < OFFLINE_GRACE) {
        return Ok(None);
    }
    fetched?;
    let branch = store.installation()?.branch.filter(|name| name != "HEAD").unwrap_or_default();
    let upstream = git.resolve(&format!("{branch}@{{upstream}}"));
    upstream.map(Some).map_err(|error| {
        error.hint("give the branch an upstream, with `git branch --set-upstream-to`")
    })
}

/// False if there was nothing to deploy.
fn advance(git: &Git, store: &Store, root: &Path, target: &str) -> Result<bool> {
    let _lock = store.folder.lock_changes()?;
    let installation = store.installation()?;
    let has = |commit: &str, part: &str| {
        commit == part || git.merge_base(commit, part).as_deref() == Some(part)
    };
    if let Some(applied) = installation.commit.as_deref().filter(|applied| has(applied, target)) {
        // Ahead of the upstream by one's own commits, or by commits that it has since dropped.
        if store.last_upstream()?.is_some_and(|last| !has(target, &last) && has(applied, &last)) {
            return Err(Error::new("the upstream has been set back by a forced push")
                .hint("reset this checkout to it and apply, or push a revert"));
        }
        return store.set_last_upstream(target).map(|()| false);
    }
    hold(root, &installation).map_or(Ok(()), Err)?;
    let (head, changed) = git.status()?;
    let head = head.unwrap_or_default();
    match git.merge_base(&head, target) {
        Some(base) if base == head => {}
        // Someone has committed here, and has not applied or pushed it yet.
        Some(base) if base == target && installation.commit.is_none() => return Ok(false),
        _ => {
            return Err(Error::new("the branch here has commits that its upstream lacks")
                .hint("push them, or pull by hand, and apply"));
        }
    }
    let applied = store.load_shared()?.config;
    let is_draft = applied.is_draft(root);
    let drafts: Vec<&String> =
        changed.iter().filter(|file| is_draft(file)).map(|file| &file.path).take(5).collect();
    if !drafts.is_empty() {
        return Err(Error::new(format!(
            "the checkout has uncommitted changes, to {}",
            quoted(drafts)
        ))
        .hint("commit and push them, or undo them"));
    }

    let zone = installation
        .machine_zone
        .as_deref()
        .and_then(|name| calendar::zone(name).ok())
        .or_else(calendar::machine_zone);
    let load = |sources| Workspace::load(sources, zone.as_ref()).map_err(in_brief);
    let (data_root, options) =
        (store.folder.data_root(), Options { unattended: true, ..Options::default() });
    let candidate = load(Sources::at(git, root, target)?)?;
    if let Some(obstacle) =
        preview(&candidate, root, data_root, &options, calendar::now())?.obstacles.first()
    {
        return Err(Error::new(obstacle));
    }
    packages::install_missing(&candidate.config, data_root)?;

    if head != target {
        make_way(git, root, &applied, &changed, &git.differing(&head, target)?)?;
        git.fast_forward(target)?;
    }
    let mut workspace = load(Sources::read(root))?;
    if install_packages(
        &workspace.config,
        root,
        data_root,
        |_| false,
        |line| tracing::info!("{line}"),
    )? {
        workspace = load(Sources::read(root))?;
    }
    let report = apply(&workspace, root, data_root, &options, calendar::now())?;
    store.set_last_upstream(target)?;
    tracing::info!("deployed {target:.8}: {}", report.summary(true));
    Ok(true)
}

/// Where the new revision has a file that runner has written too, the revision's wins. A report is kept beside it.
fn make_way(
    git: &Git,
    root: &Path,
    config: &Config,
    changed: &[crate::git::Changed],
    incoming: &[String],
) -> Result<()> {
    let is_output = config.is_output(root);
    let incoming: std::collections::HashSet<&String> = incoming.iter().collect();
    for file in changed.iter().filter(|file| incoming.contains(&file.path) && is_output(&file.path))
    {
        let path = root.join(&file.path);
        if file.path == Lock::FILE {
            crate::paths::remove_if_present(&path)?;
        } else {
            let kept = path.with_added_extension(format!(
                "local-{}",
                calendar::now().strftime("%Y%m%d-%H%M%S")
            ));
            crate::paths::if_present(std::fs::rename(&path, kept))
                .context(|| format!("cannot move {}", path.display()))?;
        }
        if file.is_tracked {
            git.restore(&file.path)?;
        }
    }
    Ok(())
}

/// For an alert, which has no room for excerpts.
fn in_brief(problems: Problems) -> Error {
    let errors = problems.iter().filter(|problem| problem.is_error()).take(3);
    let errors: Vec<String> =
        errors.map(|problem| format!("{}: {}", problem.place(), problem.message)).collect();
    Error::new(format!("it has {}: {}", count(problems.errors(), "error"), errors.join("; ")))
}
