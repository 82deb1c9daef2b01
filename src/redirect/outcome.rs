//! Every way in which a visit can end.

use super::location::{Forward, write_location};
use crate::access::Wait;
use crate::http::Response;
use crate::link::LinkState;
use crate::pattern::CompiledPattern;
use crate::store::LinkRef;

#[derive(Clone, Copy)]
pub enum VisitOutcome<'a> {
    Redirect(Redirect<'a>),
    /// A link or a pattern has the status 410.
    Gone(Source<'a>),
    /// There is no live link. The visitor gets the domain's `not_found_url`, or else a 404.
    Miss(Option<&'a [u8]>, Absence),
    /// Another visitor took the link's last visit first. It is answered as a miss, but is no guess
    /// at a code, and so does not count against the miss rate.
    UsedUp(Option<&'a [u8]>),
    /// The visitor of `/` gets the domain's `root_url`, or else a small page.
    Home(Option<&'a [u8]>),
    /// A page without the target, for a preview of a link that counts its visits.
    Withheld,
    AskPassword,
    WrongPassword,
    WrongMethod {
        allow: &'static str,
    },
    /// The path is too long to be matched against the domain's patterns.
    TooLong,
    TooManyGuesses(Wait),
    TooManyVisits(Wait),
    /// Something that the visit depends on is busy or down.
    Unavailable,
    /// The reply of the node that holds the link.
    FromPeer(&'a Response),
    /// A peer passed the visit here, but this node does not hold its link.
    Misdirected,
    /// The visit came as early data, and must wait for the handshake.
    TooEarly,
}

/// What a visitor is told of why there is no live link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Absence {
    /// There is none, or its owner does not want it seen.
    Unknown,
    /// It is blocked, or leads to something on the blocklist.
    TakenDown,
    Expired,
}

impl Absence {
    pub fn of(state: LinkState) -> Self {
        match state {
            LinkState::Blocked => Self::TakenDown,
            LinkState::Expired => Self::Expired,
            _ => Self::Unknown,
        }
    }
}

/// What answers a visit, and counts it.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    Link(LinkRef<'a>),
    Pattern(&'a CompiledPattern),
}

/// Who may keep a redirect, and for how many seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caching {
    Nobody,
    Browser(u32),
    Anyone(u32),
}

#[derive(Clone, Copy)]
pub struct Redirect<'a> {
    pub source: Source<'a>,
    pub status: u16,
    pub caching: Caching,
    /// Whether the reply's body names the short URL, as `GET /urls/{code}` promises.
    pub names_short_url: bool,
    /// As it is stored, without what is forwarded to it.
    pub target: &'a [u8],
    pub(super) forward: Forward<'a>,
}

impl Redirect<'_> {
    /// Appends the value of the `Location` header.
    #[inline]
    pub fn write_location(&self, out: &mut Vec<u8>) {
        write_location(self.target, self.forward, out);
    }
}
