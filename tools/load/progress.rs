//! The progress bar, drawn on standard error when that is a terminal.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64};

use indicatif::{ProgressBar, ProgressStyle};

/// What a running thread shares with the one that draws; on a cache line of its own.
#[repr(align(128))]
pub struct Live {
    pub requests: AtomicU64,
    pub interrupted: Arc<AtomicBool>,
}

pub fn bar(length: u64, caption: &str) -> ProgressBar {
    let template = format!("{{wide_bar}} {{elapsed}} {caption}");
    let style = ProgressStyle::with_template(&template).expect("the template is valid");
    ProgressBar::new(length).with_style(style)
}
