//! What the service announces after each committed change.

use super::caller::Caller;
use crate::link::{Host, KeyId, Link};
use crate::store::Catalog;

/// One committed change. A dry run, a replayed request and a spent visit emit none.
#[derive(Clone, Copy, Debug)]
pub struct Event<'a> {
    pub action: Action,
    pub subject: Subject<'a>,
    /// The fields of a link that an edit changed.
    pub fields: &'a [&'static str],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Action {
    Create,
    Edit,
    Overwrite,
    Trash,
    Restore,
    Delete,
    Revoke,
}

#[derive(Clone, Copy, Debug)]
pub enum Subject<'a> {
    /// The link after the change, or before it if it was deleted.
    Link(&'a Link),
    Key(KeyId),
    /// One or all of the sessions of this person.
    Session(KeyId),
    /// A visitor's report, by its ID.
    Report(&'a str),
    Domain(&'a Host),
    Patterns(&'a Host),
    /// A domain, and the path of one of its files.
    File(&'a Host, &'a str),
}

/// What caused some events.
#[derive(Clone, Copy)]
pub enum Origin<'a> {
    Call(&'a Caller),
    Batch(&'a Caller),
    /// The server itself, as it started.
    Start,
}

/// Receives the events of one commit, on a thread of the pool, before their caller is answered.
pub type Subscriber = Box<dyn Fn(Origin<'_>, &[Event<'_>], &Catalog) + Send + Sync>;
