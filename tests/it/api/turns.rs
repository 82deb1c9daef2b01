//! Calls that meet in an exact order, which a test can arrange only without HTTP.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use shorthop::access::{Principal, Role};
use shorthop::link::Link;
use shorthop::service::*;
use shorthop::store::{Change, ErrorKind};
use shorthop::sys::fair_queue::Tenant;
use shorthop::sys::task;

use super::events::{events_of, input};
use super::{Value, json};

const PATIENCE: Duration = Duration::from_secs(60);

fn inward(alias: &str) -> Value {
    json!({"alias": alias, "url": "http://s.example/elsewhere"})
}

/// Starts a task from a thread of no lane, as a worker does.
fn start(work: impl Future<Output = ()> + Send + 'static) {
    std::thread::spawn(|| task::spawn(work)).join().unwrap();
}

/// Keeps a thread of `lane` busy until the returned sender is dropped.
fn occupy(service: &Arc<Shortener>, lane: Lane, tenant: Tenant) -> mpsc::Sender<()> {
    let (service, (release, gate)) = (service.clone(), mpsc::channel());
    let (entered, has_entered) = mpsc::channel();
    start(async move {
        service.pool.enter(lane, tenant, 0).await.unwrap();
        entered.send(()).unwrap();
        let _ = gate.recv();
    });
    has_entered.recv_timeout(PATIENCE).unwrap();
    release
}

/// Stores `count` links that point at the server, each with a target of about `bytes`.
async fn add_inward_links(service: &Shortener, caller: &Caller, count: usize, bytes: usize) {
    let row = input(json!({"url": format!("http://s.example/x?{}", "a".repeat(bytes))}));
    let stored = service.batch(caller, vec![Ok(row); count].into_iter(), Default::default(), None);
    assert!(stored.await.unwrap().rows.iter().all(Result::is_ok));
}

#[test]
fn an_edit_that_keeps_starting_again_lets_other_loop_checks_in() {
    let events = events_of(Role::Writer, async |service, eve| {
        service.create(&eve, input(inward("eve")), CreateOptions::default()).await.unwrap();
        let (has_begun, has_ended) = (AtomicBool::new(false), Arc::new(AtomicBool::new(false)));
        // Changes the link after each read, until a stranger's create has got through.
        let interfere = |link: &Link| {
            if Lane::Loop.is_current() && !has_begun.swap(true, SeqCst) {
                let stranger = Caller { principal: Principal::Anonymous, ..eve.clone() };
                let (service, has_ended) = (service.clone(), has_ended.clone());
                start(async move {
                    let link = input(inward("stranger"));
                    let created = service.create(&stranger, link, CreateOptions::default()).await;
                    has_ended.store(created.is_ok(), SeqCst);
                });
            }
            if !has_ended.load(SeqCst) {
                service.store.change(Change::Replace(link.clone().into()), eve.now()).unwrap();
            }
            true
        };
        let name = LinkName { domain: None, code: "eve" };
        let patch = input(json!({"url": "http://s.example/further"}));
        service.edit(&eve, name, patch, interfere).await.unwrap();
    });
    assert_eq!(events, ["Create link eve", "Create link stranger", "Edit link eve"]);
}

#[test]
fn the_targets_that_wait_for_a_loop_check_count_against_its_queue() {
    events_of(Role::Writer, async |service, eve| {
        add_inward_links(&service, &eve, 64, 32_000).await;
        let release = occupy(&service, Lane::Loop, Tenant::Server);
        let (report, results) = mpsc::channel();
        for number in 0..40 {
            let (service, eve, report) = (service.clone(), eve.clone(), report.clone());
            let mut link = inward(&format!("f{number}"));
            link["forward_path"] = json!(true);
            start(async move {
                let created = service.create(&eve, input(link), CreateOptions::default()).await;
                let _ = report.send(created.err().map(|error| error.kind));
            });
        }
        assert_eq!(results.recv_timeout(PATIENCE), Ok(Some(ErrorKind::Unavailable)));
        drop(release);
    });
}

#[test]
fn a_key_that_is_revoked_during_its_call_makes_no_other_key() {
    let events = events_of(Role::Admin, async |service, mut eve| {
        eve.cancellation = service.cancellation(&eve.principal, true, || false);
        service.enter(Lane::Change, &eve).await.unwrap();
        let revoke = Change::RevokeKey(eve.principal.key_id().unwrap());
        service.store.change(revoke, eve.now()).unwrap();
        let heir = input(json!({"owner": "eve", "role": "admin"}));
        assert!(service.create_key(&eve, heir).await.is_err());
        assert_eq!(service.store.view().catalog().keys().count(), 1);
    });
    assert_eq!(events, [""; 0]);
}

#[test]
fn a_scan_gives_the_last_thread_to_a_waiting_tenant_and_goes_on_where_it_was() {
    events_of(Role::Writer, async |service, ann| {
        add_inward_links(&service, &ann, 100, 32_000).await;
        service.enter(Lane::Slow, &ann).await.unwrap();
        let others = 1..Lane::Slow.threads() as u32;
        let _busy: Vec<_> = others.map(|n| occupy(&service, Lane::Slow, Tenant::Ipv4(n))).collect();
        let (pool, (report, has_run)) = (service.pool.clone(), mpsc::channel());
        start(
            async move { report.send(pool.enter(Lane::Slow, Tenant::Ipv4(0), 0).await).unwrap() },
        );
        std::thread::sleep(Duration::from_millis(2)); // Uses up the time slice.
        let page = service.list(&ann, Default::default(), None, 1000).await.unwrap();
        assert!(matches!(has_run.try_recv(), Ok(Ok(()))));
        assert_eq!(page.links.len(), 100);
    });
}
