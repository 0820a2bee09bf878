//! Making the machine match the files: observe, plan, apply.

mod apply;
mod base;
mod chains;
mod deploy;
mod destroy;
mod entries;
mod forecast;
mod observe;
mod obstacles;
mod ownership;
mod packages;
mod plan;
mod plan_entries;
mod pods;
mod report;
mod scope;
mod unchanged;

pub(crate) use self::apply::{Options, apply, preview, rename};
pub(crate) use self::base::compare;
pub(crate) use self::deploy::{deploy, hold};
pub(crate) use self::destroy::{Destruction, destroy};
pub(crate) use self::entries::{catch_up_entries, has_unsent, program, site_of};
pub(crate) use self::obstacles::refuse;
pub(crate) use self::ownership::lock;
pub(crate) use self::packages::install_packages;
pub(crate) use self::plan::host_name;
pub(crate) use self::pods::Pods;
pub(crate) use self::report::{Action, Report};
pub(crate) use self::scope::Scope;
pub(crate) use self::unchanged::mark_unchanged;
