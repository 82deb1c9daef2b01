//! A worker allocates nothing for a redirect, from the socket to the click and its event. And
//! adding a key or a domain allocates little, however many there are.
//!
//! This is a test binary of its own because it replaces the allocator.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::json;
use shorthop::access::{Blocklist, Rate};
use shorthop::analytics::{Analytics, AnalyticsConfig, LinkLookup};
use shorthop::api::{self, Router, RouterSettings};
use shorthop::app::Front;
use shorthop::clicks::Clicks;
use shorthop::link::rules::Rule;
use shorthop::link::{AnyServer, Code, Host, KeyId, RedirectStatus, Schemes, Spec, Target};
use shorthop::pattern::CompiledPattern;
use shorthop::server::{Io, Listener, WorkerPlan, WorkerSockets, Workers};
use shorthop::service::{Shortener, ShortenerSettings};
use shorthop::store::disk::Folder;
use shorthop::store::{Change, Create, Key, Role, Store, StoreEngine, StoreOptions, Transaction};
use shorthop::sys::clock::unix_now;
use shorthop::visit::{VisitContext, VisitSettings};

const TIMEOUT: Duration = Duration::from_secs(60);
const SMALL_CACHE_BYTES: u64 = 16 << 10;
const VISITS: [(&str, &str); 9] = [
    ("/plain", "302"),
    ("/plain).", "302"),
    ("/caf%C3%A9", "302"),
    ("/expiring", "301"),
    ("/docs/more?x=1", "302"),
    ("/ruled?b=2", "302"),
    ("/page?utm_id=3&b=2&a=1", "302"),
    ("/pattern/caf%C3%A9", "302"),
    ("/missing", "404"),
];

static WORKER_ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);
thread_local!(static IS_WORKER: Cell<bool> = const { Cell::new(false) });
thread_local!(static THREAD_BYTES: Cell<usize> = const { Cell::new(0) });

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes to the system's allocator unchanged. The provided `realloc` and
// `alloc_zeroed` call `alloc`, and so are counted too.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        WORKER_ALLOCATIONS.fetch_add(IS_WORKER.get().into(), Ordering::SeqCst);
        THREAD_BYTES.set(THREAD_BYTES.get() + layout.size());
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the pointer came from `System`, in `alloc`.
        unsafe { System.dealloc(pointer, layout) }
    }
}

struct OneOwner;

impl LinkLookup for OneOwner {
    fn owners(&self, links: &[u64], each: &mut dyn FnMut(Option<&str>)) {
        links.iter().for_each(|_| each(Some("owner")));
    }

    fn domain(&self, _: u32) -> Option<String> {
        Some("localhost".to_owned())
    }
}

fn add_link(store: &Store, alias: &str, adjust: fn(&mut Spec)) {
    let target = Target::parse("https://example.com/landing?a=b#c", &Schemes::default()).unwrap();
    let mut spec = Spec::new(target, "owner", unix_now());
    adjust(&mut spec);
    let domain = shorthop::redirect::domain_of(store.view().catalog(), "localhost");
    store
        .change(Create::new(domain, Code::parse_any(alias).ok(), spec).into(), unix_now())
        .unwrap();
}

/// With everything on that a redirect passes through.
fn start_app(data: &Path, cache_bytes: Option<u64>) -> Arc<Shortener> {
    let options =
        StoreOptions { cache_bytes, ..StoreOptions::new(Host::parse("localhost").unwrap()) };
    let store = Store::open(data, options.clone()).unwrap();
    add_link(&store, "large", |spec| {
        let target = format!("https://example.com/{}", "a".repeat(SMALL_CACHE_BYTES as usize));
        spec.target = Target::parse(&target, &Schemes::default()).unwrap();
    });
    add_link(&store, "plain", |_| ());
    add_link(&store, "café", |_| ());
    add_link(&store, "expiring", |spec| {
        spec.flags.status = RedirectStatus::from_number(301).unwrap();
        spec.limits.expires_at = Some(unix_now() + 3600);
    });
    add_link(&store, "docs", |spec| {
        spec.flags.forward_path = true;
        spec.flags.forward_query = true;
    });
    add_link(&store, "page?a=1&b=2", |_| ());
    add_link(&store, "ruled", |spec| {
        let conditions =
            [json!({"device": ["ios"]}), json!({"language": ["de"]}), json!({"query": {"b": "2"}})];
        let rules =
            conditions.map(|it| json!({"if": it, "split": [{"url": "https://example.com/"}]}));
        let rules: Vec<_> = serde_json::from_value(json!(rules)).unwrap();
        spec.rules = Rule::parse_all(&rules, &AnyServer).unwrap();
    });
    let pattern = json!({"path": "/pattern/:name", "url": "https://example.com/:name"});
    let pattern =
        CompiledPattern::parse(serde_json::from_value(pattern).unwrap(), &AnyServer).unwrap();
    let patterns = Change::PutPatterns { domain: 0, patterns: vec![pattern.pattern], version: 0 };
    store.change(patterns, unix_now()).unwrap();
    // It decides at the start whether the log fits in memory.
    drop(store);
    let store = Store::open(data, options).unwrap();
    let clicks = Clicks::open(&store).unwrap();
    let analytics = Analytics::start(AnalyticsConfig::new(data), Arc::new(OneOwner)).unwrap();
    let settings = ShortenerSettings::new("http://localhost".parse().unwrap());
    let app = Shortener::start(settings, store, clicks, Some(analytics), None).unwrap();
    app.blocklist.replace(Blocklist::parse("blocked.example").unwrap());
    app
}

fn visit(connection: &mut BufReader<TcpStream>, path: &str, status: &str) {
    let request =
        format!("GET {path} HTTP/1.1\r\nHost: localhost\r\nUser-Agent: Mozilla/5.0\r\n\r\n");
    connection.get_mut().write_all(request.as_bytes()).unwrap();
    let head: Vec<_> =
        connection.lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    assert!(head[0].contains(status), "{path}: {head:?}");
    let length = head.iter().find_map(|line| line.strip_prefix("Content-Length: ")).unwrap();
    connection.read_exact(&mut vec![0; length.parse().unwrap()]).unwrap();
}

/// The worker's allocations during fifty runs of `work`. Its pools grow at first, and once more
/// whenever timing makes a round larger than any before, so this is the least of several tries.
fn allocations(mut work: impl FnMut()) -> usize {
    let one_try = |_| {
        let before = WORKER_ALLOCATIONS.load(Ordering::SeqCst);
        (0..50).for_each(|_| work());
        WORKER_ALLOCATIONS.load(Ordering::SeqCst) - before
    };
    (0..6).map(one_try).min().unwrap()
}

#[test]
fn a_redirect_allocates_nothing_from_the_log_or_from_the_record_cache() {
    [None, Some(SMALL_CACHE_BYTES)].into_iter().for_each(assert_no_allocations);
}

fn assert_no_allocations(cache_bytes: Option<u64>) {
    let data = tempfile::tempdir().unwrap();
    let app = start_app(data.path(), cache_bytes);
    for io in [Io::Auto, Io::Epoll] {
        let socket = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, app) = (socket.local_addr().unwrap(), Arc::clone(&app));
        let service = move || {
            IS_WORKER.set(true);
            let visit_rate = Some(Rate::per_second(1_000_000));
            let visits =
                VisitContext::new(app.clone(), VisitSettings { visit_rate, ..Default::default() });
            Front::new(
                &app.store,
                visits,
                Router::new(app.clone(), RouterSettings::default(), api::routes()),
            )
        };
        let listeners = vec![Listener { socket, tls: None, admin: false, http3_port: None }];
        let sockets = WorkerSockets { listeners, quic: None };
        let workers =
            Workers::start(io, vec![WorkerPlan { core: None, sockets, access_log: None, service }])
                .unwrap();
        let connect = || {
            let stream = TcpStream::connect(address).unwrap();
            stream.set_read_timeout(Some(TIMEOUT)).unwrap();
            BufReader::new(stream)
        };

        let mut kept = connect();
        for (path, status) in VISITS {
            assert_eq!(allocations(|| visit(&mut kept, path, status)), 0, "{path} on {io:?}");
        }
        if workers.driver() == shorthop::server::Driver::Ring {
            assert_eq!(allocations(|| visit(&mut connect(), "/plain", "302")), 0, "connecting");
        }
        let api_call = || visit(&mut kept, "/api/v1/links", "401");
        assert!(allocations(api_call) > 0, "the allocator counts nothing");
        workers.drain(Duration::ZERO);
    }
    app.pool.stop();
    app.analytics.iter().for_each(Analytics::stop);
    app.clicks.close().unwrap();
    app.store.close().unwrap();
}

/// Returns the bytes that adding one key and one domain allocates, once there are `count` of each.
fn bytes_to_add_to_catalog(count: u32) -> usize {
    let data = tempfile::tempdir().unwrap();
    let options = StoreOptions::new(Host::parse("localhost").unwrap());
    let mut engine =
        StoreEngine::open(Arc::new(Folder::lock(data.path()).unwrap()), options).unwrap();
    let changes = |number: u32| {
        let key = Key::new(KeyId(number), "owner".into(), Role::Writer, 0);
        let host = Host::parse(&format!("d{number}.example")).unwrap();
        [
            Change::AddKey(key),
            Change::PutDomain { host, settings: Default::default(), version: None },
        ]
    };
    let mut add = |numbers: Range<u32>| {
        let transaction = Transaction::new(numbers.flat_map(changes).collect(), 0);
        engine.commit(std::iter::once(transaction)).pop().unwrap().unwrap();
    };
    add(0..count);
    let before = THREAD_BYTES.get();
    add(count..count + 1);
    let bytes = THREAD_BYTES.get() - before;
    assert_eq!(engine.shared().view().catalog().domains().count(), count as usize + 2);
    bytes
}

#[test]
fn adding_a_key_or_a_domain_does_not_copy_the_others() {
    // A copy of 20,000 takes megabytes. Only the path to the new entry in each tree may grow.
    assert!(bytes_to_add_to_catalog(20_000) < bytes_to_add_to_catalog(10) + 64 * 1024);
}
