//! The thread that decides what is due for which host, and starts a job for it.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam::channel::{Receiver, Sender, bounded};
use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64;

use super::folder::{
    ACCOUNT_FILE, AuthorityFolder, CERTIFICATE_SUFFIX, HOST_STATE_SUFFIX, STATE_FILE, TIME_SLICE,
    host_of_file,
};
use super::order::{Authority, Failure};
use super::replica::Replica;
use super::timing::{
    AuthorityState, Backoff, CHECK_INTERVAL_SECS, DAY, HostState, Renewal, RenewalAdvice,
    UNUSED_KEPT_SECS,
};
use crate::server::certificates::{Certificate, Certificates};
use crate::store::Store;
use crate::sys::clock::{UnixSecs, unix_now};
use crate::sys::metrics;

/// How soon a new domain, or another node's change, is noticed.
const TICK: Duration = Duration::from_secs(1);
/// Each job starts by asking for a nonce, and Let's Encrypt allows ten such requests at once.
const JOBS_MAX: usize = 8;
/// How long a starting node copies the cluster's certificates before it serves.
const FIRST_PULL_TIMEOUT: Duration = Duration::from_secs(10);
/// How often the folder is searched for hosts that no domain has.
const SWEEP_INTERVAL: Duration = Duration::from_secs(3600);
/// With a suffix, a host's name must fit in a file's.
const HOST_MAX_BYTES: usize = 251;

pub enum ScheduleEvent {
    RetryNow,
    /// A private key and its chain, in PEM.
    Ordered(Arc<str>, Result<String, Failure>),
    Checked(Arc<str>, Result<Option<RenewalAdvice>, Failure>),
    EmailSent(Result<(), Failure>),
}

type Job = Box<dyn FnOnce(&Authority) -> ScheduleEvent + Send>;

/// What a host can wait for, most urgent first.
#[derive(Clone, Copy, PartialEq)]
enum Need {
    Renewal,
    FirstCertificate,
    Advice,
}

impl Need {
    const ALL: [Self; 3] = [Self::Renewal, Self::FirstCertificate, Self::Advice];

    fn due_at(self, host: &HostState) -> Option<UnixSecs> {
        match (self, &host.renewal) {
            (Self::Renewal, Some(renewal)) => Some(renewal.renew_at.max(host.backoff.due_at())),
            (Self::FirstCertificate, None) => Some(host.backoff.due_at()),
            (Self::Advice, Some(renewal)) => renewal.check_at(),
            _ => None,
        }
    }
}

/// The hosts, with a queue for each need, so that finding the next job does not visit them all.
#[derive(Default)]
struct Hosts {
    states: HashMap<Arc<str>, HostState>,
    queues: [BTreeSet<(UnixSecs, Arc<str>)>; Need::ALL.len()],
    /// Hosts that have a job.
    busy: HashSet<Arc<str>>,
    failing: usize,
}

impl Hosts {
    fn remove(&mut self, name: &Arc<str>) -> Option<HostState> {
        let host = self.states.remove(name)?;
        for (need, queue) in Need::ALL.into_iter().zip(&mut self.queues) {
            if let Some(at) = need.due_at(&host) {
                queue.remove(&(at, name.clone()));
            }
        }
        self.failing -= usize::from(host.backoff.failures > 0);
        Some(host)
    }

    fn insert(&mut self, name: &Arc<str>, host: HostState) -> Option<HostState> {
        let former = self.remove(name);
        for (need, queue) in Need::ALL.into_iter().zip(&mut self.queues) {
            queue.extend(need.due_at(&host).map(|at| (at, name.clone())));
        }
        self.failing += usize::from(host.backoff.failures > 0);
        self.states.insert(name.clone(), host);
        former
    }

    fn first_due(&self, need: Need, now: UnixSecs) -> Option<Arc<str>> {
        let due = self.queues[need as usize].iter().take_while(|(at, _)| *at <= now);
        due.map(|(_, name)| name).find(|name| !self.busy.contains(*name)).cloned()
    }
}

pub struct Schedule {
    authority: Arc<Authority>,
    certificates: Arc<Certificates>,
    folder: AuthorityFolder,
    replica: Option<Replica>,
    state: AuthorityState,
    hosts: Hosts,
    /// The hash of the domains' hosts, when they were last read. `None` makes them be read again.
    hosts_hash: Option<u64>,
    /// Changes to what is served. They are made together, as each rebuilds an index of all hosts.
    to_install: Vec<(String, Option<Certificate>)>,
    /// Not stored, so that a corrected address is sent at the restart that brings it.
    email_backoff: Backoff,
    is_sending_email: bool,
    next_sweep: Instant,
    /// The hosts with files that the present sweep has yet to look at.
    to_sweep: BTreeSet<String>,
}

impl Schedule {
    pub fn new(
        authority: Authority,
        certificates: Arc<Certificates>,
        folder: AuthorityFolder,
        replica: Option<Replica>,
    ) -> Self {
        authority.set_credentials(folder.read(ACCOUNT_FILE));
        Self {
            authority: Arc::new(authority),
            certificates,
            state: folder.read_json(STATE_FILE),
            folder,
            replica,
            hosts: Hosts::default(),
            hosts_hash: None,
            to_install: Vec::new(),
            email_backoff: Backoff::default(),
            is_sending_email: false,
            next_sweep: Instant::now(),
            to_sweep: BTreeSet::new(),
        }
    }

    /// Installs the stored certificates, and then goes on in a thread.
    pub fn start(mut self, store: Store) -> io::Result<Sender<ScheduleEvent>> {
        self.update_hosts(&store);
        let began = Instant::now();
        while self.pull() && began.elapsed() < FIRST_PULL_TIMEOUT {}
        // Before the flush, or the database would get back what other nodes have deleted.
        self.sweep(&store);
        self.flush();
        if self.hosts.states.is_empty() {
            tracing::warn!("no domain needs an automatic certificate yet: is --base-url set?");
        }
        let (events, inbox) = bounded(2 * JOBS_MAX);
        let outbox = events.clone();
        let thread = std::thread::Builder::new().name("acme".into());
        thread.spawn(move || self.run(&store, &inbox, &outbox))?;
        Ok(events)
    }

    fn run(
        mut self,
        store: &Store,
        inbox: &Receiver<ScheduleEvent>,
        outbox: &Sender<ScheduleEvent>,
    ) {
        let mut next_tick = Instant::now() + TICK;
        loop {
            let jobs: Vec<_> = std::iter::from_fn(|| self.next_job(unix_now())).collect();
            // A try is on record before it begins.
            self.flush();
            for job in jobs {
                let (authority, outbox) = (self.authority.clone(), outbox.clone());
                spawn_job(move || drop(outbox.send(job(&authority))));
            }
            for event in inbox.recv_deadline(next_tick).into_iter().chain(inbox.try_iter()) {
                self.handle(event, unix_now());
            }
            if let Some(credentials) = self.authority.take_new_credentials() {
                self.write(ACCOUNT_FILE, credentials);
                self.record_email();
            }
            if Instant::now() >= next_tick {
                self.update_hosts(store);
                self.pull();
                self.sweep(store);
                next_tick = Instant::now() + TICK;
            }
        }
    }

    /// Adds new hosts with their stored certificates, and drops the hosts that are gone.
    fn update_hosts(&mut self, store: &Store) {
        let view = store.view();
        let names = || view.catalog().domains().flat_map(|it| it.hosts()).map(|it| it.as_str());
        let mut hasher = DefaultHasher::new();
        names().for_each(|name| name.hash(&mut hasher));
        if self.hosts_hash.replace(hasher.finish()) == Some(hasher.finish()) {
            return;
        }
        let needs_one =
            |name: &&str| can_be_certified(name) && !self.certificates.files_cover(name);
        let wanted: HashSet<&str> = names().filter(needs_one).collect();
        let gone = self.hosts.states.keys().filter(|name| !wanted.contains(&name[..]));
        for name in gone.cloned().collect::<Vec<_>>() {
            self.hosts.remove(&name);
            self.to_install.push((name.to_string(), None));
            self.to_sweep.insert(name.to_string());
        }
        for name in wanted {
            if !self.hosts.states.contains_key(name) {
                self.load_host(&name.into());
            }
        }
    }

    /// Notes when a host with files is first found in no domain, and deletes the files a week later.
    /// It works for one time slice.
    fn sweep(&mut self, store: &Store) {
        if let Err(error) = self.try_sweep(store, unix_now()) {
            tracing::warn!(%error, "cannot delete the certificates of deleted domains");
        }
    }

    fn try_sweep(&mut self, store: &Store, now: UnixSecs) -> anyhow::Result<()> {
        // A node that is behind may not know of a domain, or that its files are in use again.
        if self.replica.as_ref().is_some_and(|replica| !replica.is_current()) {
            return Ok(());
        }
        let began = Instant::now();
        if began >= self.next_sweep {
            self.next_sweep = began + SWEEP_INTERVAL;
            let hosts =
                self.folder.list()?.filter_map(|file| host_of_file(&file).map(String::from));
            self.to_sweep.extend(hosts.filter(|name| !self.hosts.states.contains_key(&name[..])));
        }
        let view = store.view();
        while began.elapsed() < TIME_SLICE
            && let Some(name) = self.to_sweep.pop_first()
        {
            if view.catalog().domain_of(name.as_bytes()).is_some() {
                continue;
            }
            let files = [CERTIFICATE_SUFFIX, HOST_STATE_SUFFIX].map(|end| format!("{name}{end}"));
            let host: HostState = self.folder.read_json(&files[1]);
            // A time in the future was noted while the clock was ahead.
            match host.unused_since.filter(|&since| since <= now + DAY) {
                None => {
                    self.write(&files[1], to_json(&HostState { unused_since: Some(now), ..host }))
                }
                Some(since) if now < since + UNUSED_KEPT_SECS => {}
                Some(_) => {
                    if let Some(replica) = &mut self.replica {
                        replica.delete(&self.folder, &files)?;
                    }
                    files.iter().try_for_each(|file| self.folder.delete(file))?;
                    tracing::info!(host = name, "deleted the certificate of a deleted domain");
                }
            }
        }
        Ok(())
    }

    /// Takes a host's certificate and state from its files.
    fn load_host(&mut self, name: &Arc<str>) {
        let (now, file) = (unix_now(), format!("{name}{CERTIFICATE_SUFFIX}"));
        let mut host: HostState = self.folder.read_json(&format!("{name}{HOST_STATE_SUFFIX}"));
        host.backoff.limit_to(now);
        if host.unused_since.take().is_some() {
            self.write(&format!("{name}{HOST_STATE_SUFFIX}"), to_json(&host));
        }
        let stored = self.folder.read(&file).and_then(|pem| {
            let parsed = self.folder.parse_certificate(&file, &pem);
            let warn = |error: &_| tracing::warn!(%error, "replacing a damaged certificate");
            Some((xxh3_64(&pem), parsed.inspect_err(warn).ok()?))
        });
        let Some((digest, certificate)) = stored else {
            self.hosts.insert(name, HostState { renewal: None, ..host });
            return;
        };
        let is_planned =
            |host: &HostState| host.renewal.as_ref().is_some_and(|it| it.certificate == digest);
        if !is_planned(&host) {
            let renewal = Renewal::new(digest, validity(&certificate), None);
            host = HostState { renewal: Some(renewal), ..HostState::default() };
        }
        if !self.hosts.insert(name, host).is_some_and(|former| is_planned(&former)) {
            self.to_install.push((name.to_string(), Some(certificate)));
        }
    }

    /// Takes in some of what other nodes have changed, and returns whether there is more to take.
    fn pull(&mut self) -> bool {
        let Some(replica) = &mut self.replica else { return false };
        let mut changed = Vec::new();
        let has_more =
            replica.pull(&mut self.folder, &mut changed).is_ok() && !replica.is_current();
        for file in changed {
            match host_of_file(&file) {
                Some(name) if self.hosts.states.contains_key(name) => self.load_host(&name.into()),
                Some(_) => {}
                None if file == STATE_FILE => self.state = self.folder.read_json(STATE_FILE),
                None => self.authority.set_credentials(self.folder.read(ACCOUNT_FILE)),
            }
        }
        has_more
    }

    /// Saves, serves and shares what has changed. What fails is tried again at a later call.
    fn flush(&mut self) {
        self.folder.save();
        if !self.to_install.is_empty() {
            self.certificates.install(std::mem::take(&mut self.to_install));
        }
        metrics::gauge("acme_failing_hosts", "Hosts whose last order failed.", &[])
            .set(self.hosts.failing as i64);
        if let Some(replica) = &mut self.replica {
            let _ = replica.push(&self.folder);
        }
    }

    /// Returns the most urgent job that may start now, and counts it as started.
    fn next_job(&mut self, now: UnixSecs) -> Option<Job> {
        let has_room = self.hosts.busy.len() + usize::from(self.is_sending_email) < JOBS_MAX;
        let may_order = self.replica.as_ref().is_none_or(Replica::may_order);
        if !has_room || !may_order || self.state.is_paused(now) {
            return None;
        }
        if self.state.email.as_ref() != Some(&self.authority.email)
            && self.authority.has_stored_account()
            && !self.is_sending_email
            && self.email_backoff.due_at() <= now
        {
            self.is_sending_email = true;
            return Some(Box::new(|authority| ScheduleEvent::EmailSent(authority.send_email())));
        }
        let (need, name) = Need::ALL.into_iter().find_map(|need| {
            let name = self.hosts.first_due(need, now)?;
            (need != Need::FirstCertificate || self.state.take_new_order(now))
                .then_some((need, name))
        })?;
        self.hosts.busy.insert(name.clone());
        let is_valid =
            self.hosts.states[&name].renewal.as_ref().is_some_and(|it| !it.has_expired(now));
        let current = is_valid.then(|| self.folder.read(&format!("{name}{CERTIFICATE_SUFFIX}")));
        let current = current.flatten();
        if need == Need::Advice {
            return Some(Box::new(move |authority| {
                ScheduleEvent::Checked(name, authority.renewal_advice(current.as_deref()))
            }));
        }
        if need == Need::FirstCertificate {
            self.write_state();
        }
        self.edit_host(&name, |host| host.backoff.begin(now));
        Some(Box::new(move |authority| {
            let outcome = authority.order(&name, current.as_deref());
            ScheduleEvent::Ordered(name, outcome)
        }))
    }

    fn handle(&mut self, event: ScheduleEvent, now: UnixSecs) {
        match event {
            ScheduleEvent::RetryNow => self.hurry(now),
            ScheduleEvent::Ordered(name, outcome) => {
                self.hosts.busy.remove(&name);
                if let Err(failure) = outcome.and_then(|pem| Ok(self.accept(&name, pem, now)?)) {
                    self.edit_host(&name, |host| host.backoff.fail(now, failure.retry_after));
                    let due_at = self.hosts.states.get(&name).map(|host| host.backoff.due_at());
                    let retry_secs = due_at.map(|at| at.saturating_sub(now));
                    let (host, error) = (&*name, self.obey(&failure, now));
                    tracing::warn!(host, error, retry_secs, "cannot get a certificate");
                }
            }
            ScheduleEvent::Checked(name, outcome) => {
                self.hosts.busy.remove(&name);
                if let Err(failure) = &outcome {
                    let (host, error) = (&*name, self.obey(failure, now));
                    tracing::warn!(host, error, "cannot get renewal information");
                }
                self.edit_host(&name, |host| match (&mut host.renewal, outcome) {
                    (Some(renewal), Ok(Some(advice))) => renewal.follow(now, &advice),
                    (Some(renewal), Ok(None)) => renewal.check_after(now, DAY),
                    (Some(renewal), Err(failure)) => {
                        let secs = failure.retry_after.map(|at| at.saturating_sub(now));
                        renewal.check_after(now, secs.unwrap_or(CHECK_INTERVAL_SECS));
                    }
                    (None, _) => {}
                });
            }
            ScheduleEvent::EmailSent(outcome) => {
                self.is_sending_email = false;
                let Err(failure) = outcome else { return self.record_email() };
                self.email_backoff.fail(now, failure.retry_after);
                let error = self.obey(&failure, now);
                tracing::warn!(error, "cannot give the authority --acme-email");
            }
        }
    }

    fn hurry(&mut self, now: UnixSecs) {
        // The operator's own certificates may now cover other hosts.
        self.hosts_hash = None;
        let hurried = |(name, host): (&Arc<str>, &HostState)| {
            let mut backoff = host.backoff.clone();
            (!self.hosts.busy.contains(name) && backoff.hurry(now)).then(|| (name.clone(), backoff))
        };
        for (name, backoff) in self.hosts.states.iter().filter_map(hurried).collect::<Vec<_>>() {
            self.edit_host(&name, |host| host.backoff = backoff);
        }
    }

    /// Keeps a new certificate, even if its host has been removed meanwhile.
    fn accept(&mut self, name: &Arc<str>, pem: String, now: UnixSecs) -> anyhow::Result<()> {
        let file = format!("{name}{CERTIFICATE_SUFFIX}");
        let certificate = self.folder.parse_certificate(&file, pem.as_bytes())?;
        let renewal = Renewal::new(xxh3_64(pem.as_bytes()), validity(&certificate), Some(now));
        self.write(&file, pem.into_bytes());
        if self.hosts.states.contains_key(name) {
            let fresh = HostState { renewal: Some(renewal), ..HostState::default() };
            self.edit_host(name, |host| *host = fresh);
            self.to_install.push((name.to_string(), Some(certificate)));
        }
        tracing::info!(host = &**name, "certificate issued");
        Ok(())
    }

    /// Pauses all jobs if the failure concerns them all, and returns its text for the log.
    fn obey(&mut self, failure: &Failure, now: UnixSecs) -> String {
        if let Some(until) = failure.pause_until {
            self.state.pause(now, until);
            self.write_state();
        }
        format!("{:#}", failure.cause)
    }

    fn record_email(&mut self) {
        self.state.email = Some(self.authority.email.clone());
        self.write_state();
    }

    /// Changes and stores a host's state, if it still is a host.
    fn edit_host(&mut self, name: &Arc<str>, edit: impl FnOnce(&mut HostState)) {
        let Some(mut host) = self.hosts.remove(name) else { return };
        edit(&mut host);
        self.write(&format!("{name}{HOST_STATE_SUFFIX}"), to_json(&host));
        self.hosts.insert(name, host);
    }

    fn write_state(&mut self) {
        self.write(STATE_FILE, to_json(&self.state));
    }

    fn write(&mut self, file: &str, bytes: Vec<u8>) {
        if let Some(replica) = &mut self.replica {
            replica.note_write(file, &bytes);
        }
        self.folder.write(file, bytes);
    }
}

/// Runs `job` on a new thread, or on this one if none can be had, since its host waits for it.
fn spawn_job(job: impl FnOnce() + Send + 'static) {
    let (sender, receiver) = bounded(1);
    let _ = sender.send(job);
    let run = move || receiver.try_iter().for_each(|job| job());
    if std::thread::Builder::new().name("acme-job".into()).spawn(run.clone()).is_err() {
        run();
    }
}

fn to_json(state: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(state).expect("the state has only numbers and text")
}

fn validity(certificate: &Certificate) -> (UnixSecs, UnixSecs) {
    (certificate.not_before, certificate.not_after)
}

/// Whether `host` is a DNS name, and not an address or `localhost`. It is then safe as a file name.
fn can_be_certified(host: &str) -> bool {
    let label = |label: &str| {
        !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    let Some((_, top)) = host.rsplit_once('.') else { return false };
    host.len() <= HOST_MAX_BYTES
        && host.split('.').all(label)
        && top != "localhost"
        && top.parse::<u8>().is_err()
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
    fn among_many_hosts_the_untried_come_before_those_that_failed() {
        let (mut hosts, now) = (Hosts::default(), 20_000 * DAY);
        let mut failed = HostState::default();
        failed.backoff.fail(now - DAY, None);
        for index in 0..100_000 {
            hosts.insert(&format!("{index}.example").into(), failed.clone());
        }
        let new: Arc<str> = "new.example".into();
        hosts.insert(&new, failed);
        hosts.insert(&new, HostState::default());
        assert_eq!(hosts.failing, 100_000);
        assert_eq!(hosts.queues.iter().map(BTreeSet::len).sum::<usize>(), 100_001);
        assert_eq!(hosts.first_due(Need::FirstCertificate, now).as_ref(), Some(&new));
        hosts.busy.insert(new);
        assert_eq!(hosts.first_due(Need::FirstCertificate, now).as_deref(), Some("0.example"));
    }
}
