//! Who makes a call, and which roles may make which calls.

use crate::link::{ANONYMOUS, DomainId, KeyId};
use crate::store::{Author, Catalog, Key, Role};
use crate::sys::clock::UnixSecs;

#[derive(Clone, Debug)]
pub enum Principal {
    Anonymous,
    Key(Key),
    /// A person, and the hash of the session that they use.
    Session(Key, [u8; 32]),
}

impl Principal {
    pub fn role(&self) -> Option<Role> {
        self.key().map(|key| key.role)
    }

    pub fn key_id(&self) -> Option<KeyId> {
        self.key().map(|key| key.id)
    }

    /// Returns the owner of the links that this principal makes.
    pub fn owner(&self) -> &str {
        self.key().map_or(ANONYMOUS, |key| &key.owner)
    }

    pub fn is_admin(&self) -> bool {
        self.role() == Some(Role::Admin)
    }

    /// Whether it may change and block every link.
    pub fn is_moderator(&self) -> bool {
        matches!(self.role(), Some(Role::Admin | Role::Editor))
    }

    pub fn author(&self) -> Author {
        self.key_id().map_or(Author::Anonymous, Author::Key)
    }

    /// Returns the name of the person or of the key, if it has one.
    pub fn name(&self) -> Option<&str> {
        self.key()?.name.as_deref()
    }

    /// Returns a test of whether its key or session still works.
    pub fn still_works(&self) -> impl Fn(&Catalog, UnixSecs) -> bool + Send + Sync + use<> {
        let (id, role) = (self.key_id(), self.role());
        let session = if let Self::Session(_, hash) = self { Some(*hash) } else { None };
        move |catalog, now| {
            let has_session = |key: &Key, hash| key.sessions(now).any(|it| it.hash == hash);
            let works = |key: &Key| {
                key.works(now)
                    && Some(key.role) == role
                    && session.is_none_or(|it| has_session(key, it))
            };
            id.is_none_or(|id| catalog.key(id).is_some_and(works))
        }
    }

    /// Returns the one owner whose links this principal sees, or `None` if it sees all.
    pub fn only_owner(&self) -> Option<&str> {
        (!matches!(self.role(), Some(Role::Admin | Role::Auditor | Role::Editor)))
            .then(|| self.owner())
    }

    pub fn sees(&self, owner: &str) -> bool {
        self.only_owner().is_none_or(|own| own == owner)
    }

    pub fn may_create_in(&self, domain: DomainId) -> bool {
        self.key().and_then(|key| key.domains.as_ref()).is_none_or(|only| only.contains(&domain))
    }

    pub fn key(&self) -> Option<&Key> {
        if let Self::Key(key) | Self::Session(key, _) = self { Some(key) } else { None }
    }
}

pub fn role_name(role: Role) -> &'static str {
    match role {
        Role::Admin => "admin",
        Role::Writer => "writer",
        Role::Reader => "reader",
        Role::Auditor => "auditor",
        Role::Metrics => "metrics",
        Role::Editor => "editor",
    }
}

/// Returns the role of this name, or else a message that lists all.
pub fn parse_role(name: &str) -> Result<Role, String> {
    let found = Role::ALL.into_iter().find(|&role| role_name(role) == name);
    found.ok_or_else(|| format!("must be one of {}", Role::ALL.map(role_name).join(", ")))
}

/// Who may call a route or an operation. There is no default, so each must say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Allow {
    /// No key is needed, and one that is given is not looked at.
    Anyone,
    /// Every role; with `--anonymous`, also no key.
    AnyKey,
    /// Every role but `metrics`.
    Readers,
    /// As `Readers`; with `--anonymous`, also no key.
    ReadersOrAnonymous,
    /// `admin`, `editor` and `writer`.
    Writers,
    /// As `Writers`; with `--anonymous`, also no key.
    WritersOrAnonymous,
    /// `admin` and `auditor`.
    Auditors,
    /// `admin` and `editor`.
    Moderators,
    Admin,
    /// `admin`, `auditor` and `metrics`; on the admin listener, also no key.
    Metrics,
}

impl Allow {
    pub fn roles(self) -> &'static [Role] {
        use Role::{Admin, Auditor, Editor, Metrics, Reader, Writer};
        match self {
            Self::Anyone | Self::AnyKey => &[Admin, Editor, Writer, Reader, Auditor, Metrics],
            Self::Readers | Self::ReadersOrAnonymous => &[Admin, Editor, Writer, Reader, Auditor],
            Self::Writers | Self::WritersOrAnonymous => &[Admin, Editor, Writer],
            Self::Auditors => &[Admin, Auditor],
            Self::Moderators => &[Admin, Editor],
            Self::Admin => &[Admin],
            Self::Metrics => &[Admin, Auditor, Metrics],
        }
    }

    pub fn admits_anonymous(self) -> bool {
        matches!(self, Self::AnyKey | Self::ReadersOrAnonymous | Self::WritersOrAnonymous)
    }
}
