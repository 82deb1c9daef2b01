//! What validation needs to know of the server that is to store a link or a pattern.

use super::target::{Schemes, Target};

/// Decides which targets and conditions a server accepts.
pub trait TargetPolicy {
    /// Returns the target, or the cause of its refusal.
    fn target(&self, url: &str) -> Result<Target, String>;

    fn knows_countries(&self) -> bool;
}

/// Accepts all that some server could. It is for what has been stored, and for a client's own checks.
pub struct AnyServer;

impl TargetPolicy for AnyServer {
    fn target(&self, url: &str) -> Result<Target, String> {
        Target::parse(url, &Schemes::any()).map_err(|cause| cause.to_string())
    }

    fn knows_countries(&self) -> bool {
        true
    }
}
