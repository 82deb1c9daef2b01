//! Reaches any link: in this node's table, or for a shard in the cluster's database.

use std::ops::ControlFlow;

use crate::api::{App, Problem};
use crate::cluster::{self, Cluster, Order};
use crate::link::{Code, DomainId, Link, LinkId};
use crate::redirect::{Elsewhere, LoopCheck};
use crate::store::{LinkRef, Unavailable, View};

impl App {
    /// The cluster, if this node holds only a part of its links.
    pub(crate) fn as_shard(&self) -> Option<&Cluster> {
        self.cluster.as_deref().filter(|cluster| !cluster.holds_all())
    }

    pub(crate) fn find(
        &self,
        view: &View,
        domain: DomainId,
        code: &Code,
    ) -> Result<Option<Link>, Problem> {
        let code = code.as_bytes();
        match self.as_shard().filter(|shard| !shard.holds_code(domain, code)) {
            Some(shard) => Ok(shard.find(domain, code)?),
            None => Ok(view.find(domain, code).map(LinkRef::to_link)),
        }
    }

    pub(crate) fn link(&self, id: LinkId) -> Option<Link> {
        self.store.link(id).or_else(|| self.as_shard()?.link(id).ok()?)
    }

    pub(crate) fn loop_check<'a>(&'a self, view: &'a View) -> LoopCheck<'a> {
        LoopCheck::new(view, &self.settings.ports).reaching(self.as_shard().map(|shard| shard as _))
    }

    /// As [`crate::store::Store::scan_for`].
    pub(crate) fn scan(
        &self,
        owner: Option<&str>,
        before: Option<LinkId>,
        visit: impl FnMut(LinkRef<'_>) -> ControlFlow<()>,
    ) -> Result<(), Problem> {
        match self.as_shard() {
            Some(shard) => shard.scan(Order::NewestFirst(before), visit)?,
            None => self.store.scan_for(owner, before, visit),
        }
        Ok(())
    }
}

impl Elsewhere for Cluster {
    fn links(&self, domain: DomainId, codes: &[Vec<u8>], folded: &[Vec<u8>]) -> Option<Vec<Link>> {
        self.matching(domain, codes, folded).ok()
    }
}

impl From<cluster::Error> for Problem {
    fn from(error: cluster::Error) -> Self {
        Unavailable::from(error).into()
    }
}
