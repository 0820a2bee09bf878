//! Tests of the real binary, each with a cleared environment and a scratch home.

mod agent;
mod check;
mod credentials;
mod delivery;
mod endings;
mod import;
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
