//! Who makes a call, and which roles may make which calls.

use crate::link::{ANONYMOUS, DomainId, KeyId};
use crate::store::{Key, Role};

#[derive(Clone, Debug)]
pub enum Principal {
    Anonymous,
    Key(Key),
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

    /// Returns the one owner whose links this principal sees, or `None` if it sees all.
    pub fn only_owner(&self) -> Option<&str> {
        (!matches!(self.role(), Some(Role::Admin | Role::Auditor))).then(|| self.owner())
    }

    pub fn sees(&self, owner: &str) -> bool {
        self.only_owner().is_none_or(|own| own == owner)
    }

    pub fn may_create_in(&self, domain: DomainId) -> bool {
        self.key().and_then(|key| key.domains.as_ref()).is_none_or(|only| only.contains(&domain))
    }

    fn key(&self) -> Option<&Key> {
        if let Self::Key(key) = self { Some(key) } else { None }
    }
}

pub fn role_name(role: Role) -> &'static str {
    match role {
        Role::Admin => "admin",
        Role::Writer => "writer",
        Role::Reader => "reader",
        Role::Auditor => "auditor",
        Role::Metrics => "metrics",
    }
}

/// Who may call a route or an operation. There is no default, so each must say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Allow {
    /// No key is needed, and one that is given is not looked at.
    Anyone,
    /// Every role; with `--anonymous`, also no key.
    AnyKey,
    /// `admin`, `writer`, `reader` and `auditor`.
    Readers,
    /// As `Readers`; with `--anonymous`, also no key.
    ReadersOrAnonymous,
    /// `admin` and `writer`.
    Writers,
    /// As `Writers`; with `--anonymous`, also no key.
    WritersOrAnonymous,
    /// `admin` and `auditor`.
    Auditors,
    Admin,
    /// `admin`, `auditor` and `metrics`; on the admin listener, also no key.
    Metrics,
}

impl Allow {
    pub fn roles(self) -> &'static [Role] {
        use Role::{Admin, Auditor, Metrics, Reader, Writer};
        match self {
            Self::Anyone | Self::AnyKey => &[Admin, Writer, Reader, Auditor, Metrics],
            Self::Readers | Self::ReadersOrAnonymous => &[Admin, Writer, Reader, Auditor],
            Self::Writers | Self::WritersOrAnonymous => &[Admin, Writer],
            Self::Auditors => &[Admin, Auditor],
            Self::Admin => &[Admin],
            Self::Metrics => &[Admin, Auditor, Metrics],
        }
    }

    pub fn admits_anonymous(self) -> bool {
        matches!(self, Self::AnyKey | Self::ReadersOrAnonymous | Self::WritersOrAnonymous)
    }
}
