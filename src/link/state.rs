//! Whether a link redirects, or why not.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Flags, Limits};
use crate::sys::clock::UnixSecs;

/// Of those that apply to a link, the first counts.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub enum LinkState {
    Trashed,
    Blocked,
    Inactive,
    Expired,
    Spent,
    Scheduled,
    Live,
}

impl LinkState {
    pub fn of(flags: Flags, limits: Limits, now: UnixSecs) -> Self {
        match limits {
            Limits { trashed_at: Some(_), .. } => Self::Trashed,
            _ if flags.blocked => Self::Blocked,
            _ if !flags.active => Self::Inactive,
            Limits { expires_at: Some(end), .. } if end <= now => Self::Expired,
            Limits { max_clicks: Some(most), spent, .. } if spent >= most => Self::Spent,
            Limits { starts_at: Some(start), .. } if start > now => Self::Scheduled,
            _ => Self::Live,
        }
    }

    pub fn name(self) -> &'static str {
        ["trashed", "blocked", "inactive", "expired", "spent", "scheduled", "live"][self as usize]
    }
}
