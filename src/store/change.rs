//! What can be asked of the store, with its preconditions, and what can come of it.

use std::sync::Arc;

use super::receipt::{ErrorKind, Idempotency, Receipt, ReceiptRow};
use super::{Author, Domain, DomainFile, DomainSettings, Key, Note};
use crate::limits::{CODE_LENGTHS, CODE_MAX_BYTES, FILES_MAX, FILES_MAX_BYTES};
use crate::link::fields::IfExists;
use crate::link::{Code, DomainId, Host, KeyId, Link, LinkId, Spec};
use crate::pattern::Pattern;
use crate::sys::clock::UnixSecs;

/// Changes that reach the disk together. Each is decided alone, seeing those before it.
#[derive(Clone, Debug)]
pub struct Transaction {
    pub changes: Vec<Change>,
    pub now: UnixSecs,
    /// Decide, but store nothing.
    pub dry_run: bool,
    pub idempotency: Option<Idempotency>,
    /// Without one, it leaves no history and no entry in the feed.
    pub author: Option<Author>,
    pub part: Option<Part>,
}

/// Which rows of a request a transaction has, in a cluster whose databases each decide their own.
#[derive(Clone, Debug)]
pub struct Part {
    /// The place of each change in the request.
    pub places: Vec<u32>,
    pub request_rows: usize,
    /// The number of the database that decides it, and how many there are.
    pub database: u16,
    pub databases: u16,
}

impl Transaction {
    pub fn new(changes: Vec<Change>, now: UnixSecs) -> Self {
        Self { changes, now, dry_run: false, idempotency: None, author: None, part: None }
    }

    /// Whether it only spends a visit of a link that counts its visits. Those have their own queue.
    pub fn is_spend(&self) -> bool {
        matches!(self.changes[..], [Change::Spend { .. }])
    }

    /// Returns about how many bytes it takes from the disk's room for ordinary changes. Deletes and
    /// revocations take none, as room is kept for them.
    pub fn room_needed(&self) -> u64 {
        /// More than a record has besides its texts, with its row in a receipt.
        const FIXED_BYTES: usize = 256;
        let link_bytes = |code: Option<&Code>, spec: &Spec| {
            let code = code.map_or(0, |code| code.as_bytes().len());
            FIXED_BYTES + 2 * code + spec.text_bytes()
        };
        let bytes = self.changes.iter().map(|change| match change {
            Change::Delete { .. }
            | Change::RevokeKey(_)
            | Change::EndSessions { .. }
            | Change::DeleteDomain { .. } => 0,
            Change::PutReport(note) => FIXED_BYTES + CODE_MAX_BYTES + note.body.len(),
            Change::Create(create) => link_bytes(create.alias.as_ref(), &create.spec),
            Change::Replace(link) | Change::ReplaceOwn(link) => {
                link_bytes(Some(&link.code), &link.spec)
            }
            Change::PutPatterns { patterns, .. } => {
                patterns.iter().map(Pattern::stored_bytes).sum()
            }
            Change::PutFile { .. } => FILES_MAX_BYTES,
            _ => FIXED_BYTES,
        });
        if self.dry_run { 0 } else { bytes.sum::<usize>() as u64 }
    }
}

#[derive(Clone, Debug)]
pub enum Committed {
    /// One outcome for each change, in order.
    Decided(Vec<Outcome>),
    /// The idempotency key was used before, so nothing was done. The caller compares fingerprints.
    Replayed(Receipt),
}

#[derive(Clone, Debug)]
pub enum Change {
    Create(Box<Create>),
    /// Replaces the stored link's `spec`, if it still has this ID and version.
    Replace(Box<Link>),
    /// As `Replace`, for anyone but an admin: it takes no other link's address, and no banned target.
    ReplaceOwn(Box<Link>),
    /// Deletes the link, if it still has this ID and version.
    Delete {
        domain: DomainId,
        code: Code,
        id: LinkId,
        version: u64,
    },
    /// Spends one of a link's visits, if the link still has this ID and is live.
    Spend {
        domain: DomainId,
        code: Code,
        id: LinkId,
    },
    /// A batch row whose result the caller has already decided. It stores nothing, but keeps its
    /// place in the outcomes and in the receipt.
    Skip(ReceiptRow),
    /// Stores a key, if its ID was never used.
    AddKey(Key),
    RevokeKey(KeyId),
    /// Stores a person, if the ID is unused or theirs. Their earlier sessions go on, in the new role.
    SignOn(Key),
    /// Ends the session of a person that has this hash, or with `None` all of them.
    EndSessions {
        person: KeyId,
        hash: Option<[u8; 32]>,
    },
    /// Stores a report, or a closed one in its place, if its link still has that ID.
    PutReport(Box<Note>),
    /// Makes a domain or replaces its settings; with `version`, only if it has that one. A domain that
    /// does not exist has version 0.
    PutDomain {
        host: Host,
        settings: DomainSettings,
        version: Option<u64>,
    },
    /// Deletes a domain with its patterns and files, if it still has this version, has no links and
    /// is not the default.
    DeleteDomain {
        id: DomainId,
        version: u64,
    },
    /// Replaces a domain's patterns, if they still have this version. It gives them their IDs.
    PutPatterns {
        domain: DomainId,
        patterns: Vec<Pattern>,
        version: u64,
    },
    /// Stores one of a domain's files, or with `None` deletes it.
    PutFile {
        domain: DomainId,
        path: String,
        file: Option<DomainFile>,
    },
    /// Makes this host the name of the default domain, as a new base URL does.
    NameDefault(Host),
}

#[derive(Clone, Debug)]
pub struct Create {
    pub domain: DomainId,
    pub alias: Option<Code>,
    /// The length of the code, if it is generated.
    pub code_length: u8,
    pub spec: Spec,
    pub if_exists: IfExists,
    /// Replace the link that has the alias, keeping its ID and clicks.
    pub overwrite: Option<Overwrite>,
    /// Whether the caller may take the aliases and addresses of other owners and of blocked links.
    pub admin: bool,
    /// Whether the caller may overwrite every link, as an editor may.
    pub overwrites_any: bool,
}

impl Create {
    pub fn new(domain: DomainId, alias: Option<Code>, spec: Spec) -> Self {
        let (code_length, if_exists) = (*CODE_LENGTHS.start(), IfExists::Create);
        let (admin, overwrites_any) = (false, false);
        Self { domain, alias, code_length, spec, if_exists, overwrite: None, admin, overwrites_any }
    }
}

impl From<Create> for Change {
    fn from(create: Create) -> Self {
        Self::Create(Box::new(create))
    }
}

/// What an overwritten link keeps, because the request did not say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Overwrite {
    pub keep_owner: bool,
    pub keep_created_at: bool,
    pub keep_blocked: bool,
    /// The ID and version that the link must still have, if the new one was derived from it.
    pub based_on: Option<(LinkId, u64)>,
}

pub(super) type ChangeResult = Result<Outcome, Refusal>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Created(Box<Link>),
    Reused(Box<Link>),
    /// Edited or overwritten, with the names of the fields that changed.
    Replaced(Box<Link>, Vec<&'static str>),
    Domain {
        domain: Domain,
        created: bool,
    },
    File {
        created: bool,
    },
    /// A delete, a spend, or a change of keys or patterns took effect.
    Done,
    /// The result that a [`Change::Skip`] brought.
    Skipped(ReceiptRow),
    /// An earlier attempt at the request decided this row, at this time.
    Recalled(ReceiptRow, UnixSecs),
    Refused(Refusal),
}

impl Outcome {
    /// Returns what a receipt keeps of this outcome.
    pub fn receipt_row(&self) -> ReceiptRow {
        match self {
            Self::Created(link) | Self::Reused(link) | Self::Replaced(link, _) => {
                ReceiptRow::Link {
                    created: matches!(self, Self::Created(_)),
                    id: link.id,
                    domain: link.domain,
                    code: link.code.clone(),
                }
            }
            Self::Domain { .. } | Self::File { .. } | Self::Done => ReceiptRow::Unchanged,
            Self::Skipped(row) | Self::Recalled(row, _) => row.clone(),
            Self::Refused(why) => ReceiptRow::Failed { kind: why.kind(), detail: why.to_string() },
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("alias is taken")]
    AliasTaken,
    #[error("alias is taken by a link in the trash: restore or delete that link")]
    AliasTrashed,
    #[error("alias is taken: it belonged to a deleted link of another owner")]
    AliasRetired,
    #[error("alias is taken: another link that ignores case differs from it only in case")]
    CaseConflict,
    #[error("alias would take addresses that lead to another owner's link")]
    AddressTaken,
    #[error(
        "alias may take addresses from a link that differs from it in case: remove the punctuation \
         at its end, or turn off ignore_case"
    )]
    AddressInDoubt,
    #[error("alias would take addresses from one of the domain's patterns")]
    AddressOfPattern,
    #[error("alias would take the address of one of the domain's files")]
    AddressOfFile,
    #[error("only an admin can give match_query an alias without a path, or ignore_case")]
    AddressForAdmins,
    #[error("alias would take addresses from a link that was blocked by an admin")]
    AddressBlocked,
    #[error("alias cannot be favicon.ico or lie under .well-known for the owner anonymous")]
    AddressReserved,
    #[error(
        "too many links with this url or a similar alias would have to be checked: leave out \
         if_exists, choose another alias, or send a smaller batch"
    )]
    TooManyLookups,
    #[error(
        "too many codes or patterns would have to be checked to generate a code: give an alias, or \
         send a smaller batch"
    )]
    TooManyCodes,
    #[error("url already has a live link of this owner: {0}")]
    TargetExists(Code),
    #[error("url was banned when another link to it was taken down: only an admin can shorten it")]
    TargetBanned,
    #[error("the link was blocked by an admin")]
    Blocked,
    #[error("it does not exist")]
    NotFound,
    #[error("it was changed by someone else meanwhile")]
    Stale,
    #[error("domain is not known")]
    UnknownDomain,
    #[error("the host {0} already belongs to another domain")]
    HostTaken(String),
    #[error("the domain still has links: delete them first")]
    DomainInUse,
    #[error("the default domain cannot be deleted: change --base-url first")]
    DefaultDomain,
    #[error("the key's ID is taken")]
    KeyTaken,
    #[error("a domain has at most {FILES_MAX} files, of {FILES_MAX_BYTES} bytes in all")]
    TooManyFiles,
    /// One database of a cluster failed, while others decided their rows of the request.
    #[error("{0}")]
    Undecided(String),
}

impl Refusal {
    /// Whether it is about the addresses that a link would answer, beyond its own code.
    pub fn is_about_addresses(&self) -> bool {
        use Refusal::*;
        matches!(
            self,
            CaseConflict
                | AddressTaken
                | AddressInDoubt
                | AddressBlocked
                | AddressReserved
                | AddressOfPattern
                | AddressOfFile
                | AddressForAdmins
        )
    }

    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::UnknownDomain => ErrorKind::Invalid,
            Self::Blocked
            | Self::TargetBanned
            | Self::AddressBlocked
            | Self::AddressReserved
            | Self::AddressForAdmins => ErrorKind::Forbidden,
            Self::NotFound => ErrorKind::NotFound,
            Self::Stale => ErrorKind::Stale,
            Self::Undecided(_) => ErrorKind::Unavailable,
            _ => ErrorKind::Conflict,
        }
    }
}

/// Why a transaction was not decided.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Unavailable {
    #[error("too many changes are waiting for the disk")]
    Busy,
    #[error(
        "too many idempotency keys were used in the last day: your share of the room for them is full"
    )]
    TooManyReceipts,
    #[error("the disk is full: no space is left for the data folder")]
    DiskFull,
    #[error("the disk refused a write: {0}")]
    Write(Arc<str>),
    /// The one case in which a refused change may be there after the restart.
    #[error("the disk failed to sync ({0}), so changes are refused until the server is restarted")]
    ReadOnly(Arc<str>),
    /// The cluster's database failed. The text says whether the change may have been made anyway.
    #[error("{0}")]
    Cluster(Arc<str>),
    #[error("the change needs format 2, and old nodes are still running: upgrade them")]
    OldFormat,
    #[error("a record comes from a newer shorthop, and this one cannot store it: upgrade it")]
    NewerRecord,
    #[error("a record that this needs is damaged on the disk: run shorthop check")]
    Damaged,
    #[error("its caller no longer waits for the change")]
    Unwanted,
    #[error("the server is stopping")]
    Stopping,
}
