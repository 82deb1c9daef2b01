//! Who asks for an operation, from where, and when.

use std::net::IpAddr;

use super::error::Error;
use crate::access::{Allow, Principal, role_name};
use crate::sys::clock::{Time, UnixSecs};

#[derive(Clone, Debug)]
pub struct Caller {
    pub principal: Principal,
    pub address: IpAddr,
    /// When the request arrived.
    pub time: Time,
    /// The memory that the request holds, which counts against each queue that it waits in.
    pub held_bytes: usize,
}

impl Caller {
    pub fn now(&self) -> UnixSecs {
        self.time.unix_secs()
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
        Some(role) => Err(Error::forbidden(format_args!(
            "a key with the role {} may not do this",
            role_name(role)
        ))),
        None if allow.admits_anonymous() => Ok(()),
        None => Err(Error::forbidden("this needs a key")),
    }
}
