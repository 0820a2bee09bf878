//! Tests of the real binary, each with a cleared environment and a scratch home.

mod agent;
mod approvals;
mod built_in_tools;
mod check;
mod credentials;
mod declared_tools;
mod delivery;
mod endings;
mod file_tools;
mod import;
mod login;
mod project;
mod providers;
mod real;
mod reconcile;
mod schedulers;
mod serve;
mod servers;
mod slots;
mod start;
mod support;
mod toolsets;
mod web_tools;
