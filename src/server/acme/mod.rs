//! Automatic certificates, by ACME's HTTP-01 challenge. Each host has its own certificate, order and
//! back-off, so one with wrong DNS fails alone.
//!
//! `schedule` decides what is due, by the rules in `timing`, and `order` asks the authority for it.
//! All that must outlive the process is a file in `folder`. In a cluster, `replica` keeps those
//! files the same on all nodes, and lets one node at a time talk to the authority.

mod challenges;
mod folder;
mod order;
mod replica;
mod schedule;
mod timing;
mod transport;

use std::path::PathBuf;
use std::sync::Arc;

use crossbeam::channel::Sender;

use self::challenges::Challenges;
use self::folder::AuthorityFolder;
use self::order::Authority;
use self::replica::Replica;
use self::schedule::{Schedule, ScheduleEvent};
use self::transport::Transport;
use super::certificates::Certificates;
use crate::cluster::SharedTables;
use crate::store::Store;

pub struct AcmeSettings {
    pub email: String,
    pub directory: url::Url,
    /// Replaces the system's roots.
    pub roots: Option<PathBuf>,
    /// Where accounts and certificates are kept.
    pub folder: PathBuf,
}

/// The handle to the thread that keeps certificates fresh.
#[derive(Clone)]
pub struct Acme {
    challenges: Arc<Challenges>,
    events: Sender<ScheduleEvent>,
}

impl Acme {
    /// Installs the stored certificates of the store's domains, and orders the rest in the background.
    pub fn start(
        settings: AcmeSettings,
        certificates: Arc<Certificates>,
        store: Store,
        shared: Option<Arc<SharedTables>>,
    ) -> anyhow::Result<Self> {
        let transport = Transport::new(settings.roots.as_deref())?;
        let folder = AuthorityFolder::open(&settings.folder, &settings.directory)?;
        let challenges = Challenges::start(shared.clone())?;
        let replica = shared.map(|shared| Replica::new(shared, &folder)).transpose()?;
        let authority =
            Authority::new(settings.email, settings.directory, transport, challenges.clone());
        let events = Schedule::new(authority, certificates, folder, replica).start(store)?;
        Ok(Self { challenges, events })
    }

    /// The body to answer `/.well-known/acme-challenge/{token}` with, while that order is open.
    pub fn proof(&self, token: &str) -> Option<String> {
        self.challenges.proof(token)
    }

    /// Brings forward the next try of every host that has failed, as far as its back-off allows.
    pub fn retry_now(&self) {
        let _ = self.events.try_send(ScheduleEvent::RetryNow);
    }
}
