//! The answers to open HTTP-01 challenges. A request only ever reads memory: in a cluster, each node
//! fetches the open challenges on a timer, so that made-up tokens cost the database nothing.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::cluster::{self, SharedTables};

const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// Time for every node to poll more than once, before the authority is told to look.
const SPREAD_DELAY: Duration = Duration::from_secs(2);

pub struct Challenges {
    /// By host: the token and the proof of this node's open order.
    own: Mutex<HashMap<String, (String, String)>>,
    /// By token: the cluster's proofs, as of the last poll.
    polled: Mutex<HashMap<String, String>>,
    shared: Option<Arc<SharedTables>>,
}

impl Challenges {
    pub fn start(shared: Option<Arc<SharedTables>>) -> io::Result<Arc<Self>> {
        let challenges = Arc::new(Self { own: Mutex::default(), polled: Mutex::default(), shared });
        if let Some(shared) = challenges.shared.clone() {
            let challenges = challenges.clone();
            std::thread::Builder::new().name("acme-challenges".into()).spawn(move || {
                loop {
                    if let Ok(open) = shared.read_challenges() {
                        *challenges.polled.lock() = open;
                    }
                    std::thread::sleep(POLL_INTERVAL);
                }
            })?;
        }
        Ok(challenges)
    }

    pub fn proof(&self, token: &str) -> Option<String> {
        let own = self.own.lock().values().find(|own| own.0 == token).map(|own| own.1.clone());
        own.or_else(|| self.polled.lock().get(token).cloned())
    }

    /// Starts answering a challenge, and blocks until the other nodes have had time to learn of it.
    pub fn open(&self, host: &str, token: &str, proof: &str) -> Result<(), cluster::Error> {
        self.own.lock().insert(host.into(), (token.into(), proof.into()));
        if let Some(shared) = &self.shared {
            shared.open_challenge(token, proof)?;
            std::thread::sleep(SPREAD_DELAY);
        }
        Ok(())
    }

    pub fn close(&self, host: &str) {
        let closed = self.own.lock().remove(host);
        if let (Some((token, _)), Some(shared)) = (closed, &self.shared) {
            // One that stays behind expires.
            let _ = shared.close_challenge(&token);
        }
    }
}
