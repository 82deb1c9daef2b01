//! Automatic certificates: decides which hosts need one and when. `order` gets them by HTTP-01.
//! Each host has its own certificate, order and back-off, so one with wrong DNS fails alone.

mod order;
mod transport;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crossbeam::channel::{Receiver, Sender, bounded};

use self::order::Authority;
use super::certificates::{Certificate, Certificates};
use crate::sys::clock::unix_now;
use crate::sys::metrics;

/// How soon a new domain is noticed.
const HOSTS_CHECK_PERIOD: Duration = Duration::from_secs(1);
const ORDERS_MAX: usize = 32;
/// The waits after failures in a row; Let's Encrypt allows a host five failures an hour.
const RETRY_SECS: [u64; 5] = [60, 300, 900, 1800, 3600];

pub struct AcmeSettings {
    pub email: String,
    pub directory: url::Url,
    /// Replaces the system's roots.
    pub roots: Option<PathBuf>,
    /// Where accounts and certificates are kept.
    pub folder: PathBuf,
}

enum ScheduleEvent {
    RetryNow,
    Ordered(String, anyhow::Result<Certificate>),
}

/// The handle to the thread that keeps certificates fresh.
#[derive(Clone)]
pub struct Acme {
    authority: Arc<Authority>,
    events: Sender<ScheduleEvent>,
}

impl Acme {
    /// Installs the certificates that are on disk, and orders the rest in the background.
    pub fn start(
        settings: AcmeSettings,
        certificates: Arc<Certificates>,
        known_hosts: impl Fn() -> Vec<String> + Send + 'static,
    ) -> anyhow::Result<Self> {
        let (events, inbox) = bounded(2 * ORDERS_MAX);
        let acme = Self { authority: Arc::new(Authority::new(settings)?), events };
        let mut schedule = Schedule { acme: acme.clone(), certificates, hosts: HashMap::new() };
        schedule.update_hosts(known_hosts());
        if schedule.hosts.is_empty() {
            tracing::warn!("no domain needs an automatic certificate yet: is --base-url set?");
        }
        let thread = std::thread::Builder::new().name("acme".into());
        thread.spawn(move || schedule.run(&inbox, known_hosts))?;
        Ok(acme)
    }

    /// The body to answer `/.well-known/acme-challenge/{token}` with, while that order is open.
    pub fn proof(&self, token: &str) -> Option<String> {
        self.authority.proof(token)
    }

    /// Ends the back-off of every host that has failed.
    pub fn retry_now(&self) {
        let _ = self.events.try_send(ScheduleEvent::RetryNow);
    }
}

#[derive(Default)]
struct HostState {
    /// When to order next, in Unix seconds.
    due_at: u64,
    failures: usize,
    ordering: bool,
}

struct Schedule {
    acme: Acme,
    certificates: Arc<Certificates>,
    hosts: HashMap<String, HostState>,
}

impl Schedule {
    fn run(&mut self, inbox: &Receiver<ScheduleEvent>, known_hosts: impl Fn() -> Vec<String>) {
        let failing = metrics::gauge("acme_failing_hosts", "Hosts whose last order failed.", &[]);
        loop {
            self.order_what_is_due();
            match inbox.recv_timeout(HOSTS_CHECK_PERIOD) {
                Ok(ScheduleEvent::Ordered(host, outcome)) => self.finish(&host, outcome),
                Ok(ScheduleEvent::RetryNow) => {
                    let failed = self.hosts.values_mut().filter(|host| host.failures > 0);
                    failed.for_each(|host| host.due_at = 0);
                }
                Err(_) => {}
            }
            self.update_hosts(known_hosts());
            failing.set(self.hosts.values().filter(|host| host.failures > 0).count() as i64);
        }
    }

    /// Adds new hosts with their stored certificates, and drops the hosts that are gone.
    fn update_hosts(&mut self, mut known: Vec<String>) {
        known.retain(|host| can_be_certified(host) && !self.certificates.files_cover(host));
        known.sort_unstable();
        let gone = |name: &String, host: &mut HostState| {
            !host.ordering && known.binary_search(name).is_err()
        };
        for (name, _) in self.hosts.extract_if(gone) {
            self.certificates.uninstall(&name);
        }
        known.retain(|name| !self.hosts.contains_key(name));
        for name in known {
            let mut host = HostState::default();
            if let Some(certificate) = self.acme.authority.stored(&name) {
                host.due_at = renewal_time(certificate.not_before, certificate.not_after);
                self.certificates.install(&name, certificate);
            }
            self.hosts.insert(name, host);
        }
    }

    fn order_what_is_due(&mut self) {
        let room = ORDERS_MAX - self.hosts.values().filter(|host| host.ordering).count();
        let now = unix_now();
        let is_due = |host: &HostState| !host.ordering && host.due_at <= now;
        let mut due: Vec<_> = self.hosts.iter_mut().filter(|(_, host)| is_due(host)).collect();
        due.sort_by_key(|(_, host)| host.failures);
        for (name, host) in due.into_iter().take(room) {
            let (acme, ordered) = (self.acme.clone(), name.clone());
            let order = move || {
                let outcome = acme.authority.order(&ordered);
                let _ = acme.events.send(ScheduleEvent::Ordered(ordered, outcome));
            };
            match std::thread::Builder::new().name("acme-order".into()).spawn(order) {
                Ok(_) => host.ordering = true,
                Err(error) => tracing::warn!(host = name, %error, "cannot start an order"),
            }
        }
    }

    fn finish(&mut self, name: &str, outcome: anyhow::Result<Certificate>) {
        let Some(host) = self.hosts.get_mut(name) else { return };
        match outcome {
            Ok(certificate) => {
                // Wait at least an hour, so that a wrong clock cannot cause a loop of orders.
                let due_at = renewal_time(certificate.not_before, certificate.not_after);
                let due_at = due_at.max(unix_now() + RETRY_SECS[4]);
                *host = HostState { due_at, failures: 0, ordering: false };
                self.certificates.install(name, certificate);
                tracing::info!(host = name, "certificate issued");
            }
            Err(error) => {
                let retry_secs = RETRY_SECS[host.failures.min(RETRY_SECS.len() - 1)];
                let (due_at, failures) = (unix_now() + retry_secs, host.failures + 1);
                *host = HostState { due_at, failures, ordering: false };
                let error = format!("{error:#}");
                tracing::warn!(host = name, error, retry_secs, "cannot get a certificate");
            }
        }
    }
}

/// When to renew a certificate: once a third of its life is left.
fn renewal_time(not_before: u64, not_after: u64) -> u64 {
    not_after - not_after.saturating_sub(not_before) / 3
}

/// Whether `host` is a DNS name, and not an address or `localhost`. It is then safe as a file name.
fn can_be_certified(host: &str) -> bool {
    let label = |label: &str| {
        !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    let Some((_, top)) = host.rsplit_once('.') else { return false };
    host.split('.').all(label) && top != "localhost" && top.parse::<u8>().is_err()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_dns_names_are_ordered() {
        assert!(can_be_certified("xn--bcher-kva.example"));
        for host in ["localhost", "a.localhost", "127.0.0.1", "[::1]", "../a.example", ""] {
            assert!(!can_be_certified(host), "{host}");
        }
    }

    #[test]
    fn a_ninety_day_certificate_is_renewed_on_day_sixty() {
        assert_eq!(renewal_time(1000, 1000 + 90 * 86_400), 1000 + 60 * 86_400);
    }
}
