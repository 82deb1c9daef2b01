//! Who asks for an operation, from where, and when.

use std::io;
use std::net::IpAddr;
use std::sync::{Arc, OnceLock};

use super::error::Error;
use crate::access::{Allow, Principal, role_name};
use crate::store::{Change, Submitter, Transaction};
use crate::sys::clock::{Time, UnixSecs};
use crate::sys::fair_queue::Tenant;

/// Why the rest of a call's work is not to be done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Cancelled {
    #[error("the caller has hung up")]
    HungUp,
    #[error("the key is unknown or revoked")]
    Revoked,
    #[error("this node has stopped following the cluster, and takes no keys for now")]
    NotFollowing,
    #[error("the server is stopping")]
    Stopping,
}

/// Ends a stream, as if its reader had gone.
impl From<Cancelled> for io::Error {
    fn from(cause: Cancelled) -> Self {
        Self::new(io::ErrorKind::BrokenPipe, cause)
    }
}

/// Tells whether a call has been cancelled. The default never has.
#[derive(Clone, Default)]
pub struct Cancellation(Option<Arc<Watch<Check>>>);

type Check = dyn Fn() -> Result<(), Cancelled> + Send + Sync;

struct Watch<F: ?Sized> {
    /// The first cause that was found.
    found: OnceLock<Cancelled>,
    check: F,
}

impl Cancellation {
    pub(super) fn new(check: impl Fn() -> Result<(), Cancelled> + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(Watch { found: OnceLock::new(), check })))
    }

    /// It may wait while the writer publishes a commit, so a worker must not call it.
    pub fn check(&self) -> Result<(), Cancelled> {
        let Some(watch) = &self.0 else { return Ok(()) };
        (watch.check)().map_err(|cause| *watch.found.get_or_init(|| cause))
    }

    /// Returns why an earlier check failed, if one has. This never waits.
    pub fn found(&self) -> Option<Cancelled> {
        self.0.as_ref()?.found.get().copied()
    }
}

#[derive(Clone)]
pub struct Caller {
    pub principal: Principal,
    pub address: IpAddr,
    /// When the request arrived.
    pub time: Time,
    /// The memory that the request holds, which counts against each queue that it waits in.
    pub held_bytes: usize,
    pub cancellation: Cancellation,
}

impl Caller {
    pub fn now(&self) -> UnixSecs {
        self.time.unix_secs()
    }

    /// Fails if the caller has hung up, its key has been revoked, or the server is stopping. It takes
    /// tens of nanoseconds. Call it between the steps of any long work.
    pub fn check_wanted(&self) -> Result<(), Error> {
        self.cancellation.check().map_err(Error::unavailable)
    }

    /// Returns whom the call's work is charged to. More keys get an owner no larger share.
    pub(super) fn tenant(&self) -> Tenant {
        match self.principal.key() {
            Some(key) if self.principal.is_admin() => Tenant::Admin(key.id.0),
            Some(key) => Tenant::owner(&key.owner),
            None => Tenant::address(self.address),
        }
    }

    /// Returns a transaction that is recorded as this caller's.
    pub(super) fn transaction(&self, changes: Vec<Change>) -> Transaction {
        Transaction {
            author: Some(self.principal.author()),
            ..Transaction::new(changes, self.now())
        }
    }

    /// Returns the caller as the writer's queue knows it, where it counts as `held_bytes`.
    pub(super) fn submitter(&self, held_bytes: usize) -> Submitter {
        let cancellation = self.cancellation.clone();
        let is_wanted = Box::new(move || cancellation.check().is_ok());
        Submitter { tenant: self.tenant(), held_bytes, is_wanted: Some(is_wanted) }
    }

    /// Fails unless the principal is among those that `allow` admits.
    pub fn require(&self, allow: Allow) -> Result<(), Error> {
        require(&self.principal, allow)
    }
}

/// As [`Caller::require`], for a router that turns a request away before it is a call.
pub fn require(principal: &Principal, allow: Allow) -> Result<(), Error> {
    match principal.role() {
        Some(role) if allow.roles().contains(&role) => Ok(()),
        Some(role) => {
            let who = if let Principal::Session(..) = principal { "person" } else { "key" };
            Err(Error::forbidden(format_args!(
                "a {who} with the role {} may not do this",
                role_name(role)
            )))
        }
        None if allow.admits_anonymous() => Ok(()),
        None => Err(Error::forbidden("this needs a key")),
    }
}
