//! The settings of analytics, flattened into `serve`'s.

#[derive(clap::Args)]
#[group(id = "analytics-settings")]
pub struct Args {}
