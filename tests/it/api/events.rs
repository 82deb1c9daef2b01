//! The service without HTTP: it checks its caller, and emits one event for each change.

use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex, mpsc};

use shorthop::access::{Principal, Role, issue_key};
use shorthop::clicks::Clicks;
use shorthop::link::Host;
use shorthop::link::fields::LinkInput;
use shorthop::service::*;
use shorthop::store::{ErrorKind, Store, StoreOptions};
use shorthop::sys::clock::{Time, unix_now};
use shorthop::sys::task;
use shorthop::wire::BatchOptions;

use super::{TARGET, Value, json};

/// Runs `work` on a new service, and returns the events that it emitted.
pub(super) fn events_of<Work: Future<Output = ()> + Send + 'static>(
    role: Role,
    work: impl FnOnce(Arc<Shortener>, Caller) -> Work,
) -> Vec<String> {
    let data = tempfile::tempdir().unwrap();
    let store = Store::open(data.path(), StoreOptions::new(Host::parse("s.example").unwrap()));
    let store = store.unwrap();
    let model = shorthop::store::Key::new(shorthop::link::KeyId(0), "ann".into(), role, unix_now());
    let principal = Principal::Key(issue_key(&store, (Default::default, None), model).unwrap().0);
    let time = Time { unix_millis: unix_now() * 1000, steady_millis: 0 };
    let (address, cancellation) = (Ipv4Addr::LOCALHOST.into(), Cancellation::default());
    let caller = Caller { principal, address, time, held_bytes: 0, cancellation };

    let seen = Arc::new(Mutex::new(Vec::new()));
    let (log, mut settings) =
        (seen.clone(), ShortenerSettings::new("http://s.example".parse().unwrap()));
    settings.subscribers.push(Box::new(move |_, events, _| {
        log.lock().unwrap().extend(events.iter().map(
            |Event { action, subject, .. }| match subject {
                Subject::Session(_) | Subject::Report(_) => format!("{action:?} {subject:?}"),
                Subject::Link(link) => format!("{action:?} link {}", link.code),
                Subject::Key(id) => format!("{action:?} key {}", id.0),
                Subject::Domain(host) | Subject::Patterns(host) | Subject::File(host, _) => {
                    format!("{action:?} domain {host}")
                }
            },
        ));
    }));
    let clicks = Clicks::open(&store).unwrap();
    let shortener = Shortener::start(settings, store, clicks, None, None).unwrap();
    let (work, (done, finished)) = (work(shortener.clone(), caller), mpsc::channel());
    task::spawn(async move {
        work.await;
        done.send(()).unwrap();
    });
    finished.recv().expect("the work failed");
    shortener.pool.stop();
    shortener.clicks.close().unwrap();
    shortener.store.close().unwrap();
    std::mem::take(&mut seen.lock().unwrap())
}

pub(super) fn input<T: serde::de::DeserializeOwned>(fields: Value) -> T {
    serde_json::from_value(fields).unwrap()
}

fn aliased(alias: &str) -> LinkInput {
    input(json!({"url": TARGET, "alias": alias}))
}

#[test]
fn each_change_emits_one_event_and_nothing_else_does() {
    let events = events_of(Role::Admin, async |service, admin| {
        let name = LinkName { domain: None, code: "a" };
        let retry = Some(Retry { key: b"k", key_name: "key", operation: "create", input: b"a" });
        for replayed in [false, true] {
            let options = CreateOptions { retry, ..CreateOptions::default() };
            assert_eq!(
                service.create(&admin, aliased("a"), options).await.unwrap().replayed,
                replayed
            );
        }
        assert!(service.create(&admin, aliased("a"), CreateOptions::default()).await.is_err());
        service.edit(&admin, name, input(json!({"password": "x"})), |_| true).await.unwrap();
        assert!(service.edit(&admin, name, LinkInput::default(), |_| false).await.is_err());
        for dry_run in [true, false] {
            let rows = [aliased("a"), aliased("b"), aliased("?")].map(Ok).into_iter();
            let options = BatchOptions { dry_run, overwrite: true, ..BatchOptions::default() };
            service.batch(&admin, rows, options, None).await.unwrap();
        }
        service.delete(&admin, name, |_| true).await.unwrap();
        let key = service.create_key(&admin, input(json!({"owner": "bo"}))).await.unwrap();
        service.revoke_key(&admin, Some(key.id)).await.unwrap();
        service.put_domain(&admin, "d.example", input(json!({})), |_| true).await.unwrap();
        service
            .edit_domain(&admin, "d.example", input(json!({"root_url": TARGET})), |_| true)
            .await
            .unwrap();
        service.delete_domain(&admin, "d.example", |_| true).await.unwrap();
    });
    let expected = "Create link a, Edit link a, Overwrite link a, Create link b, Delete link a, \
        Create key 2, Revoke key 2, Create domain d.example, Edit domain d.example, \
        Delete domain d.example";
    assert_eq!(events.join(", "), expected);
}

#[test]
fn the_service_checks_the_role_itself() {
    let events = events_of(Role::Reader, async |service, reader| {
        let refusals = [
            service.create(&reader, aliased("a"), CreateOptions::default()).await.err(),
            service.delete(&reader, LinkName { domain: None, code: "a" }, |_| true).await.err(),
            service.create_key(&reader, input(json!({"owner": "bo"}))).await.err(),
            service.backup(&reader).await.err(),
            service.domains(&reader).err(),
        ];
        assert_eq!(refusals.map(|error| error.unwrap().kind), [ErrorKind::Forbidden; 5]);
    });
    assert_eq!(events, [""; 0]);
}

#[test]
fn a_batch_that_is_running_ends_when_the_pool_stops() {
    let events = events_of(Role::Writer, async |shortener, mut caller| {
        caller.cancellation = shortener.cancellation(&caller.principal, true, || false);
        let stopping = std::sync::Once::new();
        let rows = (0..10_000).map(|index| {
            stopping.call_once(|| {
                let pool = Arc::clone(&shortener.pool);
                std::thread::spawn(move || pool.stop());
                crate::support::wait_until("the stop", || caller.check_wanted().is_err());
            });
            assert!(index < 9_999, "the batch ran to its end");
            Ok(aliased(&format!("a{index}")))
        });
        let ended = shortener.batch(&caller, rows, BatchOptions::default(), None).await;
        assert_eq!(ended.err().map(|error| error.kind), Some(ErrorKind::Unavailable));
    });
    assert!(events.is_empty());
}
